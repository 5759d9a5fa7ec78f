"""The intervals on which a verdict rests: over test episodes, and paired between two results."""

from collections.abc import Callable

import numpy as np

from ..basics.text import count
from ..numerics import paired
from ..numerics.arrays import Array
from .claims import DivergedError, Evidence, NotMeasuredError
from .experiment import Headline

LEAST_UNITS = 4


def by_unit(
    run: Evidence,
    *places: Headline,
    noun: str = "test episode",
    part_of: Callable[[str], str] | None = None,
) -> list[Array]:
    """Each result's value in every unit that all of them have, and last each unit's size.

    The first is that of the method which the claim is about. If it diverged, the claim fails.
    Units that are `part_of` one whole are not independent, and are taken as one.
    """
    found = [run.units(**vars(place)) for place in places]
    units = [unit for unit in found[0] if all(unit in each for each in found)]
    values = [np.array([each[unit].value for unit in units]) for each in found]
    for place, each in zip(places, values, strict=True):
        if not np.isfinite(each).all():
            error = DivergedError if place.method == places[0].method else NotMeasuredError
            raise error(f"{place.method} diverged")
    sizes = np.array([found[0][unit].n for unit in units])
    if part_of:
        wholes = np.unique([part_of(str(unit)) for unit in units], return_inverse=True)[1]
        totals, sizes = [np.bincount(wholes, e * sizes) for e in values], np.bincount(wholes, sizes)
        values = [each / sizes for each in totals]
    if len(sizes) < LEAST_UNITS:
        raise NotMeasuredError(too_few(len(sizes), noun))
    return [*values, sizes]


def ratio(run: Evidence, above: Headline, below: Headline) -> paired.Interval:
    """The 95% interval of one result ÷ another, paired over the test episodes."""
    return paired.of_ratio(*by_unit(run, above, below))


def too_few(units: int, noun: str = "test episode") -> str:
    """Why no claim is judged on so few."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"with {count(units, noun, plural)} nothing is settled; a claim needs {LEAST_UNITS}"
