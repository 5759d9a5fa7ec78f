"""One database's copy of a run: what it knows that another copy does not, and taking that over."""

from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import Connection, Select, Table, delete, insert, select, union, update

from ...core.analysis.variants import Row
from .. import schema, studies
from ..engine.rows import put_rows
from ..files import blobs
from ..queue import history
from ..schema import WORK, attempts, curve_points, curves, runs
from ..write import outcomes
from . import editing

_ROWS_AT_ONCE = 10_000
# What any attempt of a tracked run may add or replace.
_FILES = (schema.artifacts, schema.step_files)
_OF_WORK = (schema.budgets, *_FILES)
_TAGS = (schema.tags, schema.removed_tags)
_EDITED_COLUMNS = {name: f"{name}_at" for name in ("archived", "notes", "name", "study")}
# The bin is each database's own: a merge neither deletes a run nor restores one.
OF_BIN = ("binned_at", "binned_by")
# Rows that are only ever added to.
_ADDED = (schema.logs, schema.abandoned_points, schema.usage)


@dataclass(frozen=True)
class Copy:
    """`row` is the run's own, without its `id`."""

    connection: Connection
    id: int
    row: Row

    @classmethod
    def find(cls, connection: Connection, run_id: str, *, lock: bool = False) -> Self | None:
        """The copy in one database, if it has one."""
        query = select(runs).filter_by(run_id=run_id)
        found = connection.execute(query.with_for_update() if lock else query).mappings().first()
        if found is None:
            return None
        return cls(connection, found["id"], {k: v for k, v in found.items() if k != "id"})

    @property
    def binned(self) -> bool:
        """Whether it is in its database's bin."""
        return self.row["binned_at"] is not None

    def with_values(self, **values: Any) -> Self:
        """The same copy, as if its row had these values."""
        return replace(self, row=self.row | values)

    def work_unknown_to(self, other: "Copy") -> list[str]:
        """The sessions that have measured or logged something here which `other` lacks."""
        known = history.of_run(other.connection, other.id)
        ours = [each for each in history.of_run(self.connection, self.id) if each["worked"]]
        if not self.row["tracked"]:
            seen = {(each["session"], each["started_at"]) for each in known}
            latest = (self.row["worker_id"] or "", self.row["started_at"])
            ended = self.row["status"] in ("succeeded", "failed") and self.row["attempts"]
            return [repr(latest)] if ended and latest not in seen else []
        reached = {each["session"]: each["changed_at"] for each in known if each["worked"]}
        if known[0]["number"] > 1 and ours[0]["number"] == 1:
            # A copy may have no record of its earlier attempts, but each has had the first.
            reached.setdefault(ours[0]["session"], known[0]["started_at"])
        return [a["session"] for a in ours if a["changed_at"] > reached.get(a["session"], -1)]

    def file_sizes(self) -> dict[str, int]:
        """The bytes of each of its files, by hash."""
        its = union(*(select(table.c.sha256).filter_by(run=self.id) for table in _FILES))
        sizes = select(*schema.blobs.c["sha256", "size_bytes"])
        return dict(self.connection.execute(sizes.where(schema.blobs.c.sha256.in_(its))).all())

    def add_to(self, target: Connection) -> int:
        """Store all of it in a database that lacks it, and give its row id there."""
        new: int = target.execute(insert(runs).returning(runs.c.id), self.row).scalar_one()
        studies.count_in(target, self.row["study"], [] if self.binned else [new])
        self._send(target, new, (*WORK, *_OF_WORK, *_TAGS, *_ADDED, attempts))
        return new

    def take_work(self, other: "Copy") -> None:
        """Replace this copy's state, results and curves by those of one that has gone further."""
        edited = {*_EDITED_COLUMNS, *_EDITED_COLUMNS.values(), *OF_BIN}
        if other.row["tracked"]:
            edited.add("attempts")
        self._set({key: value for key, value in other.row.items() if key not in edited})
        replaced = WORK if self.row["tracked"] else (*WORK, *_OF_WORK, schema.usage)
        outcomes.clear(self.connection, [self.id], replaced)
        other._send(self.connection, self.id, replaced)
        if not self.row["tracked"]:  # the two may each have had an attempt of the same number
            logged = {row["attempt"] for row in other._rows(schema.logs)}
            stale = delete(schema.logs).where(schema.logs.c.attempt.in_(logged))
            self.connection.execute(stale.filter_by(run=self.id))
        for table in _ADDED:
            self._take_later(other, table)

    def take_edits(self, other: "Copy", *, with_files: bool) -> bool:
        """Take each edit that is later than this copy's, and say whether there was one.

        Without `with_files`, the other's files and budgets belong to work that is not taken. Those
        of a worker's run come only with `take_work`.
        """
        values: Row = {}
        for name, time in _EDITED_COLUMNS.items():
            if _is_later(other.row[time], self.row[time]):
                values |= {name: other.row[name], time: other.row[time]}
        changed = any(self.row[key] != value for key, value in values.items())
        if values.get("study", self.row["study"]) != self.row["study"]:
            editing.move(self.connection, [self.id], values["study"], values["study_at"])
        if changed:
            self._set(values)
        for table in _OF_WORK if with_files and self.row["tracked"] else ():
            changed |= self._take_later(other, table)
        return self._take_tags(other) or changed

    def take_attempts(self, other: "Copy") -> bool:
        """Take the attempts that this copy lacks or knows less of, with their logs."""
        tracked, recorded = self.row["tracked"], other._rows(attempts)
        if tracked and (recorded or self._rows(attempts)):
            history.record(self.connection, runs.c.id == self.id)
            recorded = history.of_run(other.connection, other.id)
            self._set({"attempts": max(self.row["attempts"], other.row["attempts"])})
        elif other.row["status"] not in schema.LIVE and self._rows(attempts):
            recorded = history.of_run(other.connection, other.id)
        known = {(a["number"], a["session"]): a["changed_at"] for a in self._rows(attempts)}
        news = [
            each | {"run": self.id}
            for each in recorded
            if (key := (each["number"], each["session"])) not in known
            or (each["changed_at"] or 0) > (known[key] or 0)
        ]
        put_rows(self.connection, attempts, news)
        for table in _ADDED if tracked and news else ():
            self._take_later(other, table)
        return bool(news)

    def _take_later(self, other: "Copy", table: Table) -> bool:
        """Take the rows that this copy lacks, and those that the other has set since."""
        ours = self._by_key(table)
        news: list[Row] = [
            row | {"run": self.id}
            for key, row in other._by_key(table).items()
            if key not in ours or _is_later(row.get("set_at"), ours[key].get("set_at"))
        ]
        for row in news if table in _FILES else ():
            blobs.copy(other.connection, self.connection, row["sha256"])
        put_rows(self.connection, table, news)
        return bool(news)

    def _take_tags(self, other: "Copy") -> bool:
        """Each tag is as it was last set or removed, in either copy."""
        ours, changed = self._tags(), False
        for name, (at, table, row) in other._tags().items():
            if name not in ours or _is_later(at, ours[name][0]):
                for each in _TAGS:
                    self.connection.execute(delete(each).filter_by(run=self.id, name=name))
                put_rows(self.connection, table, [row | {"run": self.id}])
                changed = True
        return changed

    def _tags(self) -> dict[str, tuple[float | None, Table, Row]]:
        """For each tag that it has or had: when that was settled, and the row that says so."""
        return {
            row["name"]: (row[time], table, row)
            for table, time in ((schema.removed_tags, "removed_at"), (schema.tags, "set_at"))
            for row in self._rows(table)
        }

    def _by_key(self, table: Table) -> dict[tuple[Any, ...], Row]:
        key = [column.name for column in table.primary_key if column.name != "run"]
        return {tuple(row[name] for name in key): row for row in self._rows(table)}

    def _set(self, values: Row) -> None:
        self.connection.execute(update(runs).filter_by(id=self.id).values(values))

    def _rows(self, table: Table) -> list[Row]:
        found = self.connection.execute(select(table).filter_by(run=self.id))
        return [dict(row) for row in found.mappings()]

    def _send(self, target: Connection, run: int, tables: tuple[Table, ...]) -> None:
        """Insert this copy's curves, and its rows of these tables, for a run of `target`."""
        for table in tables:
            for row in self._rows(table) if table in _FILES else ():
                blobs.copy(self.connection, target, row["sha256"])
            self._insert(target, table, select(table).filter_by(run=self.id), run=run)
        for curve in self._rows(curves):
            points = select(curve_points).filter_by(curve=curve.pop("id"))
            new = target.execute(insert(curves).returning(curves.c.id), curve | {"run": run})
            streamed = points.execution_options(yield_per=_ROWS_AT_ONCE)
            self._insert(target, curve_points, streamed, curve=new.scalar_one())

    def _insert(self, target: Connection, table: Table, query: Select[Any], **key: int) -> None:
        for rows in self.connection.execute(query).mappings().partitions(_ROWS_AT_ONCE):
            target.execute(insert(table), [{**row, **key} for row in rows])


def _is_later(theirs: float | None, ours: float | None) -> bool:
    return (theirs or 0) > (ours or 0)
