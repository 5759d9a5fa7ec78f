"""A comparison as rows of text, and a difference as a plain sentence."""

import math
from typing import Any

from ...basics import formats
from ...basics.formats import rounded
from ...basics.text import count
from .. import labels, stats
from ..compare import Comparison, Difference

_ALPHA = round(1 - stats.LEVEL, 6)
# A sign-flip test on n pairs cannot give a p below 2 / 2ⁿ.
_FEWEST_PAIRS = math.ceil(math.log2(2 / _ALPHA))

WHY_THEY_DISAGREE = (
    "Where the interval and p seem to disagree, the difference is not settled. The interval "
    f"assumes a normal distribution. The test does not, and needs at least {_FEWEST_PAIRS} pairs "
    f"to give a p below {_ALPHA}."
)


def as_rows(found: Comparison) -> list[dict[str, Any]]:
    """Each difference of a comparison as text, without the columns that are empty."""
    rows = []
    for row in found.differences:
        size, ends = formats.within(row.difference, _interval(row))
        chances = {"p": row.p, "Holm": row.p_holm, "P(A better)": row.p_better}
        more = vars(row)
        ends_of_p = [more[key] for key in ("p_better_low", "p_better_high") if key in more]
        of_p = "" if None in ends_of_p else ", ".join(map(rounded, ends_of_p))
        rows.append(
            {"config": row.config, "method": row.method and labels.method(vars(row))}
            | {"measure": labels.measure(vars(row)), "A": rounded(row.a), "B": rounded(row.b)}
            | {"A − B": size if math.isfinite(row.difference) else "not finite"}
            | {"95% interval": ends}
            | {name: "" if p is None else rounded(p) for name, p in chances.items()}
            | {"95% interval of P": of_p and f"[{of_p}]"}
            | {"tasks": more.get("n_tasks"), "n": row.n}
        )
    return [{key: row[key] for key in row if any(each[key] for each in rows)} for row in rows]


def in_words(found: Comparison, row: Difference) -> str:
    """Which side is better and by how much, and whether that could be chance."""
    if not math.isfinite(row.difference):
        return "A or B has a value that is not finite, so they cannot be compared."
    if found.across_tasks:
        return "A and B ran on different tasks or data, so neither can be said to have done better."
    pairs = count(row.n, found.by)
    if row.difference == 0:
        return f"A and B are equal on average over {pairs}."
    direction = "higher" if row.difference > 0 else "lower"
    size, _ = formats.within(abs(row.difference), _interval(row))
    said = f"A is {direction} than B by {size} on average over {pairs}"
    if better := found.better.get(row.metric):
        said += f"; {better} is better, so {'A' if better == direction else 'B'} did better."
    else:
        said += "; the metric does not say which way is better."
    return f"{said} {_chance(row, found.by)}"


def seem_to_disagree(row: Difference) -> bool:
    """Whether only one of the interval and the test speaks of a difference."""
    interval = _interval(row)
    if interval is None or row.p is None:
        return False
    return (interval[0] > 0 or interval[1] < 0) != (row.p < _ALPHA)


def _chance(row: Difference, pair: str) -> str:
    interval = _interval(row)
    if interval is None or row.p is None:
        if row.n == 1:
            return f"One {pair} cannot show whether that is chance."
        return f"The difference is the same for every {pair}, so it has no interval."
    ends, p = formats.within(row.difference, interval)[1], rounded(row.p)
    of_difference = f"the 95% interval of the difference, {ends},"
    if not seem_to_disagree(row):
        if row.p < _ALPHA:
            return f"That is unlikely to be chance: {of_difference} leaves out 0, and p = {p}."
        return f"That could be chance: {of_difference} includes 0, and p = {p}."
    if row.p < _ALPHA:
        return f"That is not settled: p = {p}, but {of_difference} includes 0."
    said = (
        f"That is not settled: {of_difference} leaves out 0, but it assumes a normal "
        f"distribution, and a test that assumes none gives p = {p}."
    )
    if row.n < _FEWEST_PAIRS:
        said += f" That test needs at least {count(_FEWEST_PAIRS, pair)} to go below {_ALPHA}."
    return said


def _interval(row: Difference) -> stats.Interval | None:
    return None if row.low is None or row.high is None else (row.low, row.high)
