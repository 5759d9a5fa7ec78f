"""`sync`."""

from typing import Annotated

from typer import Exit, Option

from .options import Db


def sync(
    wait: Annotated[
        float, Option(min=0, max=1e9, metavar="SECONDS", help="How long to wait for the database.")
    ] = 0,
    db: Db = None,
) -> None:
    """Deliver what tracked scripts spooled while the database was away."""
    from ...core.basics.text import count
    from ...db.engine.location import locate
    from ..terminal.output import note
    from ..tracking.sending import delivery

    done = delivery.sync(location := locate(db), wait)
    note(f"Delivered {count(done.delivered, 'spool')} to {location}.")
    for line in [*done.problems, *done.blocked, *delivery.still_waiting(location)]:
        note(line)
    raise Exit(1 if done.problems or done.blocked else 0)
