"""`worldlab.open()`: tables, comparisons and SQL from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import pandas as pd

from worldlab.core.analysis import render
from worldlab.core.analysis.compare import Comparison, Pairing
from worldlab.core.analysis.selection import Filters
from worldlab.core.analysis.table import Grid, Layout, Spread, Statistic, tabulate
from worldlab.core.errors import InputError
from worldlab.db import console, selection
from worldlab.db.migrate import open_database

Names = str | Sequence[str]


class Table:
    """`frame` has a row for each cell; `notes` are the footnotes that belong with it."""

    def __init__(self, grid: Grid) -> None:
        columns, rows = render.tidy(grid)
        self._grid, self.notes = grid, grid.notes
        self.frame = pd.DataFrame(rows, columns=columns).drop(columns="notes")

    def to_markdown(self) -> str:
        """As `worldlab table --format markdown` prints it."""
        return render.write(self._grid, "markdown")

    def to_latex(self) -> str:
        """As `worldlab table --format latex` prints it."""
        return render.write(self._grid, "latex")

    __repr__ = _repr_markdown_ = to_markdown


class Compared:
    """`frame` has a row for each measure. `unfair` lists how budgets or data differ."""

    def __init__(self, comparison: Comparison) -> None:
        self.frame = pd.DataFrame(map(asdict, comparison.differences))
        self.settings = {key: (a, b) for key, a, b in comparison.settings}
        self.unfair, self.notes = comparison.unfair, comparison.notes

    def __repr__(self) -> str:
        return "\n".join([*self.unfair, self.frame.to_string(), *self.notes])


class Lab:
    """A database opened to read."""

    def __init__(self, db: str | os.PathLike[str] | None = None) -> None:
        self._database = open_database(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def sql(
        self,
        query: str,
        params: Mapping[str, Any] | None = None,
        *,
        limit: int = 10_000_000,
        timeout: float = 300,
    ) -> pd.DataFrame:
        """One read-only query, with `:name` for each of `params`. Never a part of the answer."""
        answer = console.query(self._database, query, limit, timeout, params)
        if answer.truncated:
            raise InputError(
                f"The answer has more than {limit:,} rows; raise limit, or ask for less."
            )
        if answer.privileged:
            warnings.warn(console.PRIVILEGED, stacklevel=2)
        return pd.DataFrame(answer.rows, columns=answer.columns)

    def table(
        self,
        studies: Names,
        metrics: Names = (),
        *,
        where: Mapping[str, Any] | None = None,
        rows: Names = (),
        columns: Names = (),
        pool: Names = (),
        stat: Statistic = "mean",
        spread: Spread | None = None,
        digits: int = 3,
    ) -> Table:
        """As `worldlab table`. A list in `where` allows each of its values."""
        layout = Layout(_many(rows), _many(columns), _many(pool), stat, spread, digits)
        with self._database.read() as connection:
            groups = selection.for_table(
                connection,
                _many(studies),
                _many(metrics),
                _filters(where),
                [*layout.rows, *layout.columns],
            )
        return Table(tabulate(groups, layout))

    def compare(
        self,
        a: str,
        b: str,
        *,
        studies: Names = (),
        metrics: Names = (),
        where: Mapping[str, Any] | None = None,
        by: Pairing | None = None,
    ) -> Compared:
        """As `worldlab compare`."""
        with self._database.read() as connection:
            return Compared(
                selection.compare(
                    connection, (a, b), _many(studies), _many(metrics), _filters(where), by
                )
            )


def open(db: str | os.PathLike[str] | None = None) -> Lab:
    """The database at `db`, else at WORLDLAB_DB, else worldlab.db in the current folder."""
    return Lab(db)


def _many(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _filters(where: Mapping[str, Any] | None) -> Filters:
    return {key: v if isinstance(v, list | tuple) else [v] for key, v in (where or {}).items()}
