"""The intervals on which a verdict rests: over test episodes, and paired between two results."""

import numpy as np

from ..basics.text import count
from ..numerics import paired
from ..numerics.arrays import Array
from .claims import DivergedError, Evidence, NotMeasuredError
from .experiment import Headline

LEAST_UNITS = 4


def by_unit(run: Evidence, *places: Headline, noun: str = "test episode") -> list[Array]:
    """Each result's value in every unit that all of them have, and last each unit's size.

    The first is that of the method which the claim is about. If it diverged, the claim fails.
    """
    found = [run.units(**vars(place)) for place in places]
    units = [unit for unit in found[0] if all(unit in each for each in found)]
    values = [np.array([each[unit].value for unit in units]) for each in found]
    for place, each in zip(places, values, strict=True):
        if not np.isfinite(each).all():
            error = DivergedError if place.method == places[0].method else NotMeasuredError
            raise error(f"{place.method} diverged")
    if len(units) < LEAST_UNITS:
        raise NotMeasuredError(too_few(len(units), noun))
    return [*values, np.array([found[0][unit].n for unit in units])]


def ratio(run: Evidence, above: Headline, below: Headline) -> paired.Interval:
    """The interval of one result ÷ another."""
    return paired.of_ratio(*by_unit(run, above, below))


def too_few(units: int, noun: str = "test episode") -> str:
    """Why no claim is judged on so few."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"with {count(units, noun, plural)} nothing is settled; a claim needs {LEAST_UNITS}"
