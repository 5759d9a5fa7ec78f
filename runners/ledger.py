"""Move what a child has said into the database, one transaction at a time."""

import signal
import traceback

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from worldlab.core.text import storable
from worldlab.db import queue, records
from worldlab.db.database import Database

from .child import Ending
from .process import Process


def store(
    database: Database, process: Process, lease_seconds: float, *, stopping: bool = False
) -> str:
    """Renew the lease, write what is new and, if the child has ended, settle its run.

    Returns 'running', 'succeeded', 'failed', 'interrupted' or 'taken' (it is no longer ours).
    If the database is away this raises, and `process` keeps everything for the next call.
    """
    try:
        return _store(database, process, lease_seconds, stopping)
    except StatementError:
        # Offering the same rows again would fail again, and hold the run for ever.
        process.kill()
        process.points, process.state = [], None
        process.ending = Ending(
            error="The database refused its records.", traceback=traceback.format_exc()
        )
        return _store(database, process, lease_seconds, stopping)


def _store(database: Database, process: Process, lease_seconds: float, stopping: bool) -> str:
    attempt, lines = process.attempt, process.whole_lines()
    with database.write() as connection:
        if not queue.renew(connection, attempt, lease_seconds, process.progress.fraction):
            return "taken"
        if process.provenance:
            queue.describe(connection, attempt, process.provenance)
        if lines:
            records.write_log(connection, attempt, process.log_position, _clean(database, lines))
        records.write_points(connection, attempt.id, process.points)
        if process.state is not None:
            records.write_state(connection, attempt.id, process.state)
        status = (
            "running"
            if process.exit_code is None
            else _settle(database, connection, process, stopping)
        )
    process.provenance, process.points, process.state = None, [], None
    process.log, process.log_position = process.log[len(lines) :], process.log_position + len(lines)
    return status


def _settle(database: Database, connection: Connection, process: Process, stopping: bool) -> str:
    attempt, code = process.attempt, process.exit_code or 0
    if process.ending is None and code < 0:
        if stopping:
            queue.hand_back(connection, attempt)
        else:
            cause = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
            reason = f"Its process was ended by signal {-code} ({signal.strsignal(-code)}){cause}."
            queue.lose(connection, attempt.held, reason)
        return "interrupted"

    ending = process.ending or Ending(
        error=f"Its process exited with status {code} before the experiment had finished."
    )
    if ending.outcome is None:
        error, trace = (
            text and _clean(database, text) for text in (ending.error, ending.traceback)
        )
        queue.end(
            connection,
            attempt,
            "failed",
            error=error,
            traceback=trace,
            peak_memory_mb=ending.peak_memory_mb,
        )
        return "failed"
    records.write_outcome(connection, attempt.id, ending.outcome)
    queue.end(connection, attempt, "succeeded", progress=1.0, peak_memory_mb=ending.peak_memory_mb)
    return "succeeded"


def _clean(database: Database, text: str) -> str:
    return storable(database.location.scrub(text))
