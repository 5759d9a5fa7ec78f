"""The rules for a tracked run that more than one script has written to.

Each script is an attempt, with its own command, times and ending. One attempt holds the run. A
later one takes it over with its first point or result, or by naming an ending; until then it can
add tags, notes and artifacts and changes nothing else. Once a run has finished, what later
attempts measure is held back, curves and results alike, until one of them succeeds too.
"""

import json
import time
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from ...core.contract import score_names
from .. import schema
from ..engine.database import now
from ..engine.rows import put_rows
from ..queue import history
from ..schema import UNKNOWN, attempts, join_value, runs
from . import curves, scores
from .changes import Changes

PLACE = ("metric", "method", "split", "condition", "axis", "level", "unit")

_PROVENANCE = ("host", "git_commit", "git_dirty", "versions")
_CLEARED = dict.fromkeys(["finished_at", "peak_memory_mb", "error", "traceback"])
_MOST_NAMED = 3
# A position in a log that no script's own output reaches.
_AFTER_OUTPUT = 2**40
_DISPLACED = "Another script resumed the run."

Place = tuple[Any, ...]


def resume(
    connection: Connection, run: int, session: str, lease_seconds: float, where: dict[str, Any]
) -> None:
    """Begin another attempt of a run, with the provenance in `where`."""
    connection.execute(select(runs.c.id).filter_by(id=run).with_for_update(key_share=True))
    history.record(connection, runs.c.id == run)
    counted = update(runs).filter_by(id=run).values(attempts=runs.c.attempts + 1)
    number = connection.execute(counted.returning(runs.c.attempts)).scalar_one()
    moment = now(connection)
    times = {"started_at": moment, "changed_at": moment, "lease_expires_at": moment + lease_seconds}
    own = {"run": run, "number": number, "session": session, "status": "running", "worked": False}
    connection.execute(insert(attempts).values(**own, **times, **where))


def precedence(run: dict[str, Any], status: str) -> float | None:
    """A run's precedence once an attempt has ended so. A failure takes nothing away."""
    return run["created_at"] if status == "succeeded" else run["precedence"]


def values_of(connection: Connection, run: int) -> dict[Place, float]:
    """Every result that a run has been given, by its place, those held back included."""
    found = {}
    for table in (schema.results, schema.unit_results):
        for row in connection.execute(select(table).filter_by(run=run)).mappings():
            level = row["level"] if row["axis"] else None
            place = place_of({"unit": None, **row, "level": level})
            found[place] = join_value(row["value"], row["nonfinite"])
    held = json.loads(connection.scalar(select(runs.c.held_results).filter_by(id=run)) or "[]")
    return found | {place_of(result): result["value"] for result in held}


def place_of(result: dict[str, Any]) -> Place:
    """What makes a result unique in its run."""
    return tuple(result[key] for key in PLACE)


def same(first: float, second: float) -> bool:
    """Whether two values are equal, or both NaN."""
    return first == second or (first != first and second != second)


def log_unstored(
    connection: Connection, run: int, attempt: int, results: list[dict[str, Any]], reason: str
) -> list[str]:
    """Write results that cannot be stored to the run's log, so that they are not lost."""
    named = [
        " ".join(str(part) for part in (score_names.of_result(r), *place_of(r)[4:]) if part)
        + f" = {r['value']!r}"
        for r in results
    ]
    text = "".join(f"Not stored, since {reason}: {each}\n" for each in named)
    own = {"run": run, "attempt": attempt}
    last = connection.scalar(select(func.max(schema.logs.c.position)).filter_by(**own))
    position = max(last or 0, _AFTER_OUTPUT) + 1
    put_rows(connection, schema.logs, [own | {"position": position, "text": text}])
    return named


class Admission:
    """Decides what becomes of one batch of changes. It keeps `run` up to date as it goes.

    `admitted` is the part that may be stored as usual, and `run_values` go to the run's row.
    """

    def __init__(
        self, connection: Connection, run: dict[str, Any], session: str, changes: Changes
    ) -> None:
        self._connection, self._run, self._end = connection, run, changes.end
        self._now: float = connection.execute(select(now(connection))).scalar_one()
        self.admitted, self.remarks = replace(changes), list[str]()
        self.run_values: dict[str, Any] = {}

        every = history.of_run(connection, run["id"])
        order = [each["session"] for each in every]
        # It may have no row, as when the database has been restored from an earlier backup.
        self._own = every[order.index(session)] if session in order else None
        self.number: int = self._own["number"] if self._own else 0
        holds = session == run["worker_id"]
        later = session in order[order.index(run["worker_id"]) + 1 :]
        self._works = bool(changes.points or changes.results or (changes.end or {}).get("stated"))
        if later and self._works:
            self._take_over(session)
            holds = True

        said_at = self._now - (time.time() - (changes.at or time.time()))
        before_takeover = said_at <= run["started_at"] and (not self._own or self._own["worked"])
        self.provisional = self._displaced = False
        if holds:
            self._admit_results(may_replace=True)
            # A batch that is delivered again after its attempt's success has nothing to wait for.
            if run["status"] != "succeeded" or (self._own and self._own["status"] == UNKNOWN):
                self._hold_back()
        elif not later and before_takeover:
            self._admit_late()
            since = every[order.index(session) :] if self._own else []
            if since and not any(a["worked"] and a["status"] == "succeeded" for a in since):
                self._hold_back()
        elif not later:
            self._refuse()

    def close(self, lease_seconds: float, *, held: bool) -> dict[str, Any]:
        """Record how this attempt stands, once its changes are stored. Gives more run values."""
        run, own, end = self._run, self._own, self._end
        if own is None:
            return {}
        values: dict[str, Any] = {"changed_at": self._now}
        if own["status"] in ("running", "lost"):
            values |= {"status": "running", "lease_expires_at": self._now + lease_seconds}
            if end:
                values |= {key: end.get(key) for key in ("status", "duration_s", "error")}
                values |= {"traceback": end.get("traceback"), "lease_expires_at": None}
                values["finished_at"] = self._now - (time.time() - end["at"])
            if self._displaced:  # the error is noted at once: the ending may be in a later batch
                values |= {"status": "cancelled" if end else "running", "error": _DISPLACED}
        key = {name: own[name] for name in ("run", "number", "session")}
        self._connection.execute(update(attempts).filter_by(**key), values)
        if not (held and end):
            return {}
        spent = select(func.sum(attempts.c.duration_s)).filter_by(run=run["id"], worked=True)
        return {"duration_s": self._connection.scalar(spent) or end.get("duration_s")}

    def _take_over(self, session: str) -> None:
        assert self._own
        key = {name: self._own[name] for name in ("run", "number", "session")}
        self._connection.execute(update(attempts).filter_by(**key), {"worked": True})
        state = {"status": "running", "worker_id": session, "started_at": self._now}
        self._run |= state
        where = {name: self._own[name] for name in _PROVENANCE}
        taken = state | where | _CLEARED | {"ending_unknown": False}
        self._connection.execute(update(runs).filter_by(id=self._run["id"]), taken)

    def _admit_results(self, *, may_replace: bool) -> None:
        """A result that another attempt has given meanwhile is replaced only if that was asked."""
        if not self.admitted.results:
            return
        stored, given = values_of(self._connection, self._run["id"]), self.admitted.results
        asked = {place_of(each) for each in given if each.get("replace") and may_replace}
        kept, refused = list[dict[str, Any]](), list[dict[str, Any]]()
        for place, result in {place_of(each): each for each in given}.items():
            fits = place in asked or same(stored.get(place, result["value"]), result["value"])
            (kept if fits else refused).append(result)
        self.admitted.results = kept
        self._log(refused, "another script has given the run a different value")

    def _hold_back(self) -> None:
        """Keep a finished run as it is, until the batch that ends this attempt in success."""
        run, end = self._run, self._end
        if run["precedence"] is None:
            return
        self.provisional = True
        results = [*json.loads(run["held_results"] or "[]"), *self.admitted.results]
        if end and end["status"] == "succeeded" and run["status"] != "cancelled":
            self._settle_curves()
            self.admitted.results, self.run_values["held_results"] = results, None
        elif self.admitted.results:
            latest = {place_of(each): each for each in results}
            self.admitted.results = []
            self.run_values["held_results"] = json.dumps(list(latest.values()))

    def _settle_curves(self) -> None:
        """An attempt that does nothing but declare success vouches for all that is held back."""
        run, changes = self._run["id"], self.admitted
        measured = changes.points or changes.results or (self._own and self._own["worked"])
        curves.write(self._connection, run, self.number, changes, {}, held=True)
        curves.settle(self._connection, run, self.number if measured else None)
        changes.points = {}
        self._run["summary"] = json.dumps(scores.read(self._connection, run))

    def _admit_late(self) -> None:
        """What an earlier attempt said while it still held the run only fills the gaps."""
        run, changes = self._run, self.admitted
        self._admit_results(may_replace=False)
        for name, table in (("tags", schema.tags), ("artifacts", schema.artifacts)):
            since = (table.c.run == run["id"]) & (table.c.set_at > (changes.at or 0))
            newer = set(self._connection.scalars(select(table.c.name).where(since)))
            setattr(changes, name, {k: v for k, v in vars(changes)[name].items() if k not in newer})
        if self._end:
            self.run_values["precedence"] = precedence(run, self._end["status"])

    def _refuse(self) -> None:
        """Keep what a displaced script says, apart from the run's own curves and results."""
        changes, own = self.admitted, self._own
        self._displaced = bool(own and (self._works or own["worked"] or own["error"] == _DISPLACED))
        if self._works or changes.contents():
            self.remarks.append(
                "was resumed by another script, which now writes it. This one's points go to "
                "v_abandoned_points, and its results to the run's log."
            )
        curves.set_aside(self._connection, self._run["id"], self.number, changes)
        self._log(changes.results, "another script had taken the run over")
        prefix = f"attempt {self.number}/"
        self.admitted = Changes(
            **{key: vars(changes)[key] for key in ("tags", "notes", "output", "usage", "at")},
            artifacts={prefix + name: content for name, content in changes.artifacts.items()},
            step_files=[replace(each, name=prefix + each.name) for each in changes.step_files],
        )

    def _log(self, results: list[dict[str, Any]], reason: str) -> None:
        if results:
            named = log_unstored(self._connection, self._run["id"], self.number, results, reason)
            self.remarks.append(f"did not take {', '.join(named[:_MOST_NAMED])}: {reason}.")
