"""Another tracker's logged values as curves."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...core.basics.text import check_name
from ...db.write.changes import Changes


class Logged(NamedTuple):
    """One value. `at` is in seconds since 1970, where it is known."""

    step: int
    value: float
    at: float | None


def add_curve(
    changes: Changes, name: str, history: Sequence[Logged], notes: Counter[str], method: str = ""
) -> None:
    """Add a curve from values in the order of their logging, and count what had to be altered."""
    key = (method, check_name("metric", name))
    changes.points[key], changes.times[key] = {}, {}
    for step, each in sorted(
        zip(steps_of(history, notes), history, strict=True), key=lambda p: p[0]
    ):
        changes.add_point(key, step, each.value, each.at or 0)
    if repeated := len(history) - len(changes.points[key]):
        notes["points gave way to a later value of the same step"] += repeated
    changes.times[key] = {step: at for step, at in changes.times[key].items() if at >= 1}


def steps_of(history: Sequence[Logged], notes: Counter[str]) -> list[int]:
    """The values' steps. A tracker that was given none has them all at 0."""
    steps = [each.step for each in history]
    if len(steps) > 1 and not any(steps):
        notes["metrics were logged without steps, and are numbered in order of time"] += 1
        return list(range(len(steps)))
    return steps
