"""`worldlab.open()`: runs, results, curves, tables, comparisons and SQL from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import pandas as pd

from ...core.analysis import filters, render
from ...core.analysis.compare import Comparison, Pairing
from ...core.analysis.filters import Where
from ...core.analysis.summary import Spread, Statistic
from ...core.analysis.table import Grid, Layout
from ...core.basics.errors import InputError
from ...core.basics.values import natural
from ...db.engine.migrate import open_database
from ...db.read import frames, search, study_results
from ...db.sql import console
from . import questions

Names = str | Sequence[str]
Better = str | Mapping[str, str] | None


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
    """`frame` has a row for each measure. `fairness` is 'fair', 'unknown' or 'unfair'.

    `unfair` says what differs or was never recorded, and so is empty only if it is fair.
    """

    def __init__(self, comparison: Comparison) -> None:
        self.frame = pd.DataFrame(map(asdict, comparison.differences))
        self.settings, found = comparison.settings, comparison.fairness
        self.fairness, self.unfair = found.verdict, [*found.differences, *found.unknown]
        self.notes = [*comparison.notes, *found.sentences[len(self.unfair) :]]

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

    def runs(
        self,
        study: Names | None = None,
        *,
        experiment: Names | None = None,
        status: Names | None = None,
        owner: Names | None = None,
        tag: Names | None = None,
        where: Where = None,
        sort: Names = (),
        limit: int | None = None,
    ) -> pd.DataFrame:
        """A row for each run, with a column for each setting and score. The latest come first.

        `where` is text such as 'lr < 0.01 and min(loss) < 0.2'. A sort key with - is descending.
        """
        equal = {"study": study, "experiment": experiment, "status": status, "owner": owner}
        asked = search.Search(filters.matching(where, **equal, tag=tag), _many(sort))
        with self._database.read() as connection:
            return frames.of_runs(connection, search.ids(connection, asked, _limit(limit)))

    def results(
        self,
        study: Names | None = None,
        *,
        metric: Names | None = None,
        method: Names | None = None,
        split: Names | None = None,
        where: Where = None,
        sort: Names = (),
        limit: int | None = None,
        units: bool = False,
    ) -> pd.DataFrame:
        """Rows of `v_results`, or of `v_unit_results`. `where` also takes what `runs` does."""
        wanted = filters.matching(where, study=study, metric=metric, method=method, split=split)
        asked = search.Search(wanted, _many(sort))
        with self._database.read() as connection:
            return frames.of_results(connection, asked, _limit(limit), units=units)

    def curves(self, run_id: Names, name: Names = (), *, method: str | None = None) -> pd.DataFrame:
        """Every point of some runs' curves: run_id, method, name, step and value."""
        with self._database.read() as connection:
            return frames.of_curves(connection, _many(run_id), _many(name), method)

    def sql(
        self,
        query: str,
        params: Mapping[str, Any] | None = None,
        *,
        limit: int = 10_000_000,
        timeout: float = 300,
        max_mb: float | None = None,
    ) -> pd.DataFrame:
        """One read-only query, with `:name` for each of `params`. Never a part of the answer."""
        answer = console.query(self._database, query, limit, timeout, params, max_mb=max_mb)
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
        where: Where = None,
        rows: Names = (),
        columns: Names = (),
        pool: Names = (),
        stat: Statistic = "mean",
        spread: Spread | None = None,
        digits: int = 3,
        better: Better = None,
    ) -> Table:
        """As `worldlab table`. A list in `where` allows each of its values."""
        layout = Layout(_many(rows), _many(columns), _many(pool), stat, spread, digits, better)
        with self._database.read() as connection:
            return Table(questions.table(connection, _many(studies), _many(metrics), where, layout))

    def card(self, study: str) -> pd.DataFrame:
        """A study's report card, with a row for each model and test."""
        with self._database.read() as connection:
            columns, rows = study_results.card(connection, study).tidy()
        return pd.DataFrame(rows, columns=columns)

    def compare(
        self,
        a: str,
        b: str,
        *,
        studies: Names = (),
        metrics: Names = (),
        where: Where = None,
        by: Pairing | None = None,
        pool: Names = (),
        better: Better = None,
    ) -> Compared:
        """As `worldlab compare`."""
        asked = (_many(studies), _many(metrics), where, by, _many(pool), better)
        with self._database.read() as connection:
            return Compared(questions.comparison(connection, (a, b), *asked))


def open(db: str | os.PathLike[str] | None = None) -> Lab:
    """The database at `db`, else at WORLDLAB_DB, else worldlab.db in the current folder."""
    return Lab(db)


def _many(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _limit(limit: int | None) -> int | None:
    return None if limit is None else natural("limit", limit)
