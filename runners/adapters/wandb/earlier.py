"""What the earlier attempts of a resumed run left in its summary."""

from typing import Any

from sqlalchemy import select

from ....core.basics.errors import InputError
from ....db.schema import curves
from ....db.write.resumed import PLACE
from ...tracking.run import Run

_OF_A_SUMMARY = {"method": "", "split": "test", "condition": "", "axis": "", "unit": None}
_OF_INIT = ("group", "job_type")


def results(run: Run) -> dict[str, Any]:
    """The numbers that were assigned to it."""
    places = [(dict(zip(PLACE, key, strict=True)), value) for key, value in run._results.items()]
    own = ((at["metric"], value) for at, value in places if _OF_A_SUMMARY.items() <= at.items())
    return {name: _as_given(value) for name, value in own}


def texts_and_last_values(run: Run) -> dict[str, Any]:
    """The texts that were assigned to it, and the last value of each curve."""
    from ....db.read import lookup  # only now, since a run starts sooner without it

    if not (run._session and run.flush()):
        raise InputError("The database is away, so the resumed run's summary cannot be read.")
    with run._session.link.write() as connection:
        ids = lookup.ids_of(connection, [str(run.id)])
        tags = (pair for own in lookup.tags(connection, ids).values() for pair in own.items())
        found: dict[str, Any] = {key: text for key, text in tags if text and key not in _OF_INIT}
        own = select(curves.c.name).distinct().where(curves.c.run.in_(ids), curves.c.method == "")
        names = connection.scalars(own).all()
    return found | {
        name: _as_given(last) for name in names for last in run._stored_curve(name)[-1:]
    }


def _as_given(value: float) -> float:
    """Every number is stored as a float, but an epoch must come back fit for `range`."""
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
