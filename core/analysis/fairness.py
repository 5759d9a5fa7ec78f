"""Whether numbers may be compared: every way in which what lies behind them differs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..basics.errors import listing
from .variants import Group, Row

Side = Sequence[tuple[Group, Row]]


def _channels(text: str | None) -> str:
    return "not recorded" if text is None else text or "nothing"


def _amount(number: int | None) -> str:
    return "not recorded" if number is None else f"{number:,}"


_ASPECTS: dict[str, Callable[[Group, Row], Any]] = {
    "Denominators": lambda group, row: row["denominator"] or "none",
    "Populations": lambda group, row: row["population"] or "not recorded",
    "Datasets": lambda group, row: (
        f"{group.keys['dataset'] or 'not recorded'} {(group.fingerprint or '')[:8]}".strip()
    ),
    "Channels read at test time": lambda group, row: _channels(row["reads"]),
    "Channels supervised on": lambda group, row: _channels(row["supervision"]),
    "Training units": lambda group, row: _amount(row["train_units"]),
    "Updates": lambda group, row: _amount(row["updates"]),
    "Parameters": lambda group, row: _amount(row["parameters"]),
    "Last steps of the curves": lambda group, row: _amount(row.get("last_step")),
}

GROUNDS, BUDGETS = tuple(_ASPECTS)[:3], tuple(_ASPECTS)[3:]


def differences(sides: Mapping[str, Side], aspects: Sequence[str] = tuple(_ASPECTS)) -> list[str]:
    """A sentence for each aspect in which the named sides differ, saying who has what."""
    sentences = []
    for aspect in aspects:
        holders: dict[str, list[str]] = {}
        for name, side in sides.items():
            values = sorted({_ASPECTS[aspect](group, row) for group, row in side})
            holders.setdefault(" or ".join(values), []).append(name)
        if len(holders) > 1:
            each = "; ".join(f"{value} ({', '.join(names)})" for value, names in holders.items())
            sentences.append(f"{aspect} differ: {each}.")
    return sentences


def oracles(sides: Mapping[str, Side]) -> list[str]:
    """A sentence for each oracle among them."""
    found = {
        row["method"]: row["reads"] for side in sides.values() for _, row in side if row["oracle"]
    }
    return [
        f"{method or 'One'} is an oracle: it reads {reads or 'privileged data'} at test time, "
        "and is never counted as best."
        for method, reads in found.items()
    ]


def unchecked(sides: Mapping[str, Side]) -> list[str]:
    """A sentence if some side's budget is unknown, since two unknowns need not be equal."""
    names = [name for name, side in sides.items() if any(r["reads"] is None for _, r in side)]
    return [f"No budget is recorded for {listing(names)}, so fairness is unknown."] if names else []


def declared(sides: Mapping[str, Side]) -> list[str]:
    """A sentence if some side's budget is only its script's word."""
    names = [n for n, side in sides.items() if any(r.get("enforced") is False for _, r in side)]
    which = "." if len(names) == len(sides) else f" for {listing(names)}."
    return [f"Budgets are as scripts declared them, and were not enforced{which}"] if names else []


def ground(group: Group, row: Row) -> tuple[Any, ...]:
    """Numbers are ranked against one another only where this is the same."""
    return (row["denominator"], row["population"], group.fingerprint or group.keys["dataset"])
