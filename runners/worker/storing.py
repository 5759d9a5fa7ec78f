"""Move what an attempt has said into the database, one transaction at a time."""

import signal
import traceback

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from ...core.basics.text import storable
from ...db.engine.database import Database, RefusedError
from ...db.queue import lifecycle
from ...db.write import curves, outcomes
from .job import Ending
from .unstored import Unstored


def store(
    database: Database, report: Unstored, lease_seconds: float, *, stopping: bool = False
) -> str:
    """Renew the lease, write what is new and, if the attempt has ended, settle its run.

    Returns 'running', 'succeeded', 'failed', 'interrupted' or 'taken' (it is no longer ours).
    If the database is away this raises, and `report` keeps everything for the next call.
    """
    try:
        return _store(database, report, lease_seconds, stopping)
    except (StatementError, RefusedError):
        # Offering the same rows again would fail again, and hold the run for ever.
        report.points, report.state = [], None
        report.ending = Ending(
            error="The database refused its records.", traceback=traceback.format_exc()
        )
        return _store(database, report, lease_seconds, stopping)


def _store(database: Database, report: Unstored, lease_seconds: float, stopping: bool) -> str:
    attempt, lines = report.attempt, report.whole_lines()
    with database.write() as connection:
        if not lifecycle.renew(connection, attempt, lease_seconds, report.progress.fraction):
            return "taken"
        if report.provenance:
            lifecycle.describe(connection, attempt, report.provenance)
        if attempt.number > 1 and not report.resumes:
            curves.start_again(connection, attempt.id, attempt.number)
        if lines:
            outcomes.write_log(connection, attempt, report.log_position, _clean(database, lines))
        outcomes.write_points(connection, attempt, report.points)
        if report.state is not None:
            outcomes.write_state(connection, attempt.id, report.state)
        status = (
            "running"
            if report.exit_code is None and not report.ending
            else _settle(database, connection, report, stopping)
        )
    report.provenance, report.points, report.state = None, [], None
    report.log, report.log_position = report.log[len(lines) :], report.log_position + len(lines)
    return status


def _settle(database: Database, connection: Connection, report: Unstored, stopping: bool) -> str:
    attempt, code = report.attempt, report.exit_code or 0
    if report.stopped_for and not (report.ending and report.ending.outcome):
        report.ending = Ending(error=report.stopped_for)
    if report.ending is None and code < 0:
        if stopping:
            lifecycle.hand_back(connection, attempt)
        else:
            cause = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
            reason = f"Its process was ended by signal {-code} ({signal.strsignal(-code)}){cause}."
            lifecycle.lose(connection, attempt.held, reason)
        return "interrupted"

    ending = report.ending or Ending(
        error=f"Its process exited with status {code} before the experiment had finished."
    )
    if ending.outcome is None:
        error, trace = (
            text and _clean(database, text) for text in (ending.error, ending.traceback)
        )
        lifecycle.end(
            connection,
            attempt,
            "failed",
            error=error,
            traceback=trace,
            peak_memory_mb=ending.peak_memory_mb,
        )
        return "failed"
    outcomes.write_outcome(connection, attempt.id, ending.outcome)
    lifecycle.end(
        connection, attempt, "succeeded", progress=1.0, peak_memory_mb=ending.peak_memory_mb
    )
    return "succeeded"


def _clean(database: Database, text: str) -> str:
    return storable(database.location.scrub(text))
