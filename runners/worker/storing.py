"""Move what an attempt has said into the database, one transaction at a time."""

import signal
import traceback
from itertools import chain

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from ...core.basics.text import storable
from ...db import outlines
from ...db.engine.database import Database, RefusedError
from ...db.queue import lifecycle
from ...db.write import commanded, curves, outcomes
from ...db.write.changes import Changes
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
        report.points, report.state, report.spool, report.uploader = [], None, None, None
        report.ending = Ending(
            error="The database refused its records.", traceback=traceback.format_exc()
        )
        return _store(database, report, lease_seconds, stopping)


def _store(database: Database, report: Unstored, lease_seconds: float, stopping: bool) -> str:
    if report.spool and not _store_spooled(database, report, lease_seconds):
        return "taken"
    attempt = report.attempt
    is_over = bool(report.exit_code is not None or report.ending)
    if report.uploader and report.uploader.is_awaited:
        if report.awaits_files:
            is_over = False
        else:  # without its files it has not finished
            report.ending, report.exit_code = None, -signal.SIGTERM
    if is_over:
        report.printed.close()
    with database.write() as connection:
        if not lifecycle.renew(connection, attempt, lease_seconds, report.progress.fraction):
            return "taken"
        if report.provenance:
            lifecycle.describe(connection, attempt, report.provenance)
        if attempt.number > 1 and not report.resumes:
            curves.start_again(connection, attempt.id, attempt.number)
        if lines := report.printed.lines:
            position = report.printed.position
            outcomes.write_log(connection, attempt, position, _clean(database, lines))
        outcomes.write_points(connection, attempt, report.points)
        if report.state is not None:
            outcomes.write_state(connection, attempt.id, report.state)
        status = _settle(database, connection, report, stopping) if is_over else "running"
    report.provenance, report.points, report.state = None, [], None
    report.printed.mark_stored()
    return status


def _store_spooled(database: Database, report: Unstored, lease_seconds: float) -> bool:
    """Store what a command's scripts have tracked. False if the run is no longer this attempt's."""
    assert report.spool
    attempt = report.attempt
    again = attempt.number > 1 and not report.begun
    batches = report.spool.batches(
        lambda problem: report.printed.add(f"{problem}\n"), report.uploader
    )
    for changes in chain([Changes()] if again else [], batches):
        with database.write() as connection:
            if not lifecycle.renew(connection, attempt, lease_seconds, report.progress.fraction):
                return False
            if again and not report.begun:
                commanded.begin_again(connection, attempt)
            commanded.store(connection, attempt, changes)
        report.begun, report.script_ending = True, changes.end or report.script_ending
    if report.uploader and report.uploader.trouble not in (None, report.trouble):
        report.trouble = report.uploader.trouble
        report.printed.add(f"{report.trouble} Waiting for it.\n")
    return True


def _settle(database: Database, connection: Connection, report: Unstored, stopping: bool) -> str:
    attempt, code = report.attempt, report.exit_code or 0
    outlines.complete(connection, attempt.id)
    if report.stopped_for and not (report.ending and report.ending.error is None):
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
    if ending.error is not None:
        said = report.script_ending if report.script_ending.get("traceback") else {}
        error = _clean(database, " ".join(filter(None, [ending.error, said.get("error")])))
        trace = ending.traceback or said.get("traceback")
        lifecycle.end(
            connection,
            attempt,
            "failed",
            error=error,
            traceback=trace and _clean(database, trace),
            peak_memory_mb=ending.peak_memory_mb,
        )
        return "failed"
    if report.script_ending.get("status", "succeeded") != "succeeded":
        return commanded.end_as_told(connection, attempt, report.script_ending)
    if ending.outcome:
        outcomes.write_outcome(connection, attempt, ending.outcome, ending.uploaded)
    lifecycle.end(
        connection, attempt, "succeeded", progress=1.0, peak_memory_mb=ending.peak_memory_mb
    )
    return "succeeded"


def _clean(database: Database, text: str) -> str:
    return storable(database.location.scrub(text))
