"""Processes that write to one spool in turn count their steps on from each other's."""

from contextlib import suppress

from .session import Session

_FILE = "next-step"


def hand_on(session: Session) -> None:
    """Leave the session's next step for whichever process writes next."""
    take_up(session)
    with suppress(OSError):
        (session.spool.folder / _FILE).write_text(str(session.next_step))


def take_up(session: Session) -> None:
    """Go on from the step that another process has left, if any has."""
    with suppress(OSError, ValueError):
        session.next_step = max(session.next_step, int((session.spool.folder / _FILE).read_text()))
