"""`worldlab.open()`: runs, results, curves, files, tables, comparisons and SQL from Python."""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.compare import Comparison
from ...core.analysis.filters import Where
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.shared import CompareRequest, Request
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import render
from ...core.analysis.tables.grid import Grid
from ...core.basics.errors import InputError
from ...core.basics.tags import Tags, checked_tags
from ...core.basics.text import check_name
from ...core.basics.values import listed, natural
from ...core.episodes.episode_set import EpisodeSet
from ...core.episodes.kinds import of_kind
from ...core.settings import provenance
from ...db import questions
from ...db import studies as study_table
from ...db.admin import deleting, editing
from ...db.engine.migrate import open_database, open_existing
from ...db.files import datasets, downloads
from ...db.read import frames, lookup, run_files, search, study_curves
from ...db.reviews import card_of
from ...db.sql import console

if TYPE_CHECKING:
    from ...dashboard.drawing.printed import PrintedChart

Names = str | Sequence[str]
Runs = Names | pd.DataFrame | None
Method = TypeVar("Method", bound=Callable[..., Any])


def _taking(kind: type[Request]) -> Callable[[Method], Method]:
    """Show a request's options in a method's signature and help, in place of its `**options`."""

    def described(method: Any) -> Any:
        signature = inspect.signature(method)
        *own, _ = signature.parameters.values()
        method.__doc__ += "\n"
        for name, each in kind.options().items():
            if name not in ("studies", "metric"):
                about = {"default": each.default, "annotation": each.type}
                own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **about))
                method.__doc__ += f"\n{name}: {each.meaning}"
        method.__signature__ = signature.replace(parameters=own)
        return method

    return described


class ResultTable:
    """What `Lab.table` returns. `frame` has a row for each cell, and `notes` are its footnotes."""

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

    def to_html(self) -> str:
        """A table element and its notes, which is how a notebook shows it."""
        return render.write(self._grid, "html")

    __repr__ = _repr_markdown_ = to_markdown
    _repr_html_ = to_html


class Compared:
    """What `Lab.compare` returns. `frame` has a row for each measure, and `notes` its footnotes.

    `settings` are those that differ. `fairness` is 'fair', 'unknown' or 'unfair'. `unfair` says
    what differs or was never recorded, and so is empty only if it is fair.
    """

    def __init__(self, comparison: Comparison) -> None:
        self.frame = pd.DataFrame(map(asdict, comparison.differences))
        self.settings, found = comparison.settings, comparison.fairness
        self.fairness, self.unfair = found.verdict, found.objections
        self.notes = [*comparison.notes, *found.remarks]

    def __repr__(self) -> str:
        return "\n".join([*self.unfair, self.frame.to_string(), *self.notes])


class Lab:
    """The database that `worldlab.open` returns. Only `edit`, `delete` and `restore` change it."""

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
        asked = search.Search(filters.matching(where, **equal, tag=tag), listed(sort))
        with self._database.read() as connection:
            return frames.of_runs(
                connection, search.ids(connection, asked, _optional("limit", limit))
            )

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
        asked = search.Search(wanted, listed(sort))
        with self._database.read() as connection:
            return frames.of_results(connection, asked, _optional("limit", limit), units=units)

    def curves(
        self,
        of: Names,
        name: Names = (),
        *,
        method: str | None = None,
        where: Where = None,
        repeats: bool = False,
    ) -> pd.DataFrame:
        """Every point of the curves of some runs or studies: run_id, method, name, step and value.

        For a study it gives the curves that count in its tables, with each run's study, seed and
        settings. Text that names a study and also starts a run's id means the study. If a step has
        several values it gives the last, or with `repeats` all of them in order.
        """
        given = listed(of)
        with self._database.read() as connection:
            if set(given) & set(study_table.names(connection)):
                return study_curves.frame(
                    connection, given, listed(name), method, where, repeats=repeats
                )
            if where is not None:
                raise InputError("A filter goes with a study, and not with runs.")
            return study_curves.of_runs(connection, given, listed(name), method, repeats=repeats)

    def episodes(self, name: str, split: str | None = None) -> EpisodeSet:
        """A stored dataset of episodes, or one of its splits. `.windows(steps)` feeds a loader."""
        with self._database.read() as connection:
            stored = datasets.load(connection, check_name("dataset", name))
        found = of_kind(stored, EpisodeSet, "v_splits lists its entities")
        found.check_files()
        return found if split is None else found.split(split)

    def artifact(self, run_id: str, name: str, *, step: int | None = None) -> bytes:
        """An artifact as it was last saved, or at `step`. FOLDER/FILE is one file of a folder."""
        with self._database.read() as connection:
            step = _optional("step", step)
            return run_files.read(connection, lookup.find_run(connection, run_id)["id"], name, step)

    def download(
        self,
        run_id: str,
        folder: str | os.PathLike[str],
        name: Names = (),
        *,
        step: int | None = None,
    ) -> list[Path]:
        """Write a run's artifacts, or those named, to a folder, without holding them in memory."""
        with self._database.read() as connection:
            run = lookup.find_run(connection, run_id)["id"]
            hashes = run_files.hashes(connection, run, listed(name), _optional("step", step))
        return downloads.download(self._database, hashes, Path(folder))

    def edit(
        self,
        runs: Runs = None,
        *,
        where: Where = None,
        name: str | None = None,
        study: str | None = None,
        notes: str | None = None,
        add_tags: Tags = (),
        remove_tags: Names = (),
        status: Literal["succeeded"] | None = None,
    ) -> int:
        """Rename runs, move them to `study`, or change their notes and tags. Returns how many.

        `runs` is an id, several, a frame from `runs()`, or a filter. `where` narrows them.
        `status='succeeded'` lets a run count although its ending is unknown.
        """
        asked = editing.Edit(
            name, study, notes, checked_tags(add_tags), listed(remove_tags), status
        )
        with self._write() as connection:
            ids = _chosen(connection, runs, where)
            remarks = editing.apply(connection, ids, asked, provenance.owner())
        for remark in remarks:
            warnings.warn(remark, stacklevel=2)
        return len(ids)

    def delete(self, runs: Runs = None, *, where: Where = None, dry_run: bool = False) -> list[str]:
        """Put runs in the bin for 30 days, and give their ids. `dry_run` only says which."""
        with self._write() as connection:
            loss = deleting.preview(connection, _chosen(connection, runs, where))
            if not dry_run:
                deleting.delete_runs(connection, loss.run_ids, provenance.owner())
        if dry_run and loss.run_ids:
            print(f"This would delete {loss}.", file=sys.stderr)
        for remark in loss.remarks:
            warnings.warn(remark, stacklevel=2)
        return loss.run_ids

    def bin(self) -> pd.DataFrame:
        """A row for each deleted run that `restore` can bring back. The last deleted come first."""
        with self._database.read() as connection:
            return pd.DataFrame(deleting.in_bin(connection), columns=list(deleting.LISTED))

    def restore(self, runs: Runs = None, *, where: Where = None) -> list[str]:
        """Bring runs back from the bin, with those that they build on, and give their ids.

        `runs` is an id, several, a frame from `bin()`, or a filter. `where` narrows them.
        """
        with self._write() as connection:
            ids = _chosen(connection, runs, where, binned=True)
            restored, remarks = deleting.restore(connection, ids)
        for remark in remarks:
            warnings.warn(remark, stacklevel=2)
        return restored

    def sql(
        self,
        query: str,
        params: Mapping[str, Any] | None = None,
        *,
        limit: int = 10_000_000,
        timeout: float = 300,
        max_mb: float | None = None,
    ) -> pd.DataFrame:
        """Run a read-only query, binding `:name` from `params`. Over `limit` rows, it raises."""
        answer = console.query(self._database, query, limit, timeout, params, max_mb=max_mb)
        if answer.truncated:
            raise InputError(
                f"The answer has more than {limit:,} rows; raise limit, or ask for less."
            )
        if answer.privileged:
            warnings.warn(console.PRIVILEGED, stacklevel=2)
        return pd.DataFrame(answer.rows, columns=answer.columns)

    @_taking(TableRequest)
    def table(self, studies: Names, metrics: Names = (), **options: Any) -> ResultTable:
        """Make a table. The keywords are the options of `worldlab table`.

        A list in a dict given as `where` allows each of its values.
        """
        request = TableRequest.of({"studies": studies, "metric": metrics} | options)
        with self._database.read() as connection:
            return ResultTable(questions.table(connection, request))

    @_taking(PlotRequest)
    def plot(self, studies: Names, metric: Names = (), **options: Any) -> "PrintedChart":
        """Draw an Altair chart. The keywords are the options of `worldlab plot`."""
        from ...dashboard.drawing import build, printed

        request = PlotRequest.of({"studies": studies, "metric": metric} | options)
        with self._database.read() as connection:
            return printed.figure(build.drawing(connection, request))

    def card(self, study: str) -> pd.DataFrame:
        """A study's report card, with a row for each model, test and split."""
        with self._database.read() as connection:
            columns, rows = card_of(connection, study).tidy()
        return pd.DataFrame(rows, columns=columns)

    def correlations(self, study: str) -> pd.DataFrame:
        """For each test on a study's card, its rank correlation with planning over the models.

        It has no rows unless five models have both results.
        """
        with self._database.read() as connection:
            columns, rows = card_of(connection, study).correlations_tidy()
        return pd.DataFrame(rows, columns=columns)

    @_taking(CompareRequest)
    def compare(
        self, a: str, b: str, *, studies: Names = (), metrics: Names = (), **options: Any
    ) -> Compared:
        """Compare two sides. The keywords are the options of `worldlab compare`."""
        request = CompareRequest.of({"studies": studies, "metric": metrics} | options)
        with self._database.read() as connection:
            return Compared(questions.comparison(connection, (a, b), request))

    @contextmanager
    def _write(self) -> Iterator[Connection]:
        address = self._database.location.with_password()
        with closing(open_existing(address)) as database, database.write() as connection:
            yield connection


def open(db: str | os.PathLike[str] | None = None) -> Lab:
    """Open the database at `db`, else at WORLDLAB_DB, else worldlab.db in the current folder."""
    return Lab(db)


def _chosen(connection: Connection, runs: Runs, where: Where, *, binned: bool = False) -> list[int]:
    if isinstance(runs, str) and where is None and re.search(r"[=<>~(\[]", runs):
        runs, where = None, runs
    if not (wanted := filters.parse(where)).parts and runs is None:
        raise InputError("Name some runs, or give a filter such as where='study = NAME'.")
    if runs is None:
        return lookup.chosen(connection, None, wanted, binned=binned)
    given = list(runs.get("run_id", [None])) if isinstance(runs, pd.DataFrame) else listed(runs)
    prefixes = [check_name("run's id", each) for each in given]
    return lookup.chosen(connection, prefixes, wanted, binned=binned)


def _optional(what: str, number: int | None) -> int | None:
    return None if number is None else natural(what, number)
