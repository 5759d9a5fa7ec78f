"""What `permanence` measures and claims in every world."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...contract.claims import Evidence, Finding
from ...contract.experiment import Headline
from ...contract.intervals import ratio
from ...contract.records import Result
from ...harness.means import mean_of
from ...numerics.arrays import Array
from .gaps import Gaps

QUESTION = "Does a model keep track of what it cannot see?"
LAST_SEEN = "last-seen"


def hidden_frames(source: str) -> str:
    """The population of `hidden_error`. `source` says what the gaps are in."""
    return f"hidden frames of usable gaps in {source}"


def through_gaps(gaps: Gaps, distance: Array, source: str, **about: Any) -> Iterator[Result]:
    """Errors while hidden and at reappearance, from the `distance` (row, step) to the truth."""
    measure: Callable[..., Iterator[Result]] = partial(mean_of, **about)
    row, step = gaps.hidden()
    errors, horizon = distance[row, step], step - gaps.start[row] + 1
    yield from measure(
        errors, gaps.trajectory[row], metric="hidden_error", population=hidden_frames(source)
    )
    for level in np.unique(horizon):
        yield from measure(
            errors[horizon == level],
            metric="hidden_error",
            axis="horizon",
            level=level,
            population=f"usable gaps in {source} that last this long",
        )
    ended = np.flatnonzero(gaps.ended)
    yield from measure(
        distance[ended, gaps.end[ended]],
        gaps.trajectory[ended],
        metric="reappearance_error",
        population=f"usable gaps in {source} that end",
    )


def ablation(kept: int, errors: Array, usual: Array, source: str, method: str) -> Iterator[Result]:
    """The errors of hidden frames when only `kept` frames precede each gap; 0 is a reset."""
    place: dict[str, Any] = {"axis": "context", "level": kept} if kept else {"condition": "reset"}
    place |= {"method": method, "population": hidden_frames(source)}
    yield from mean_of(errors, metric="hidden_error", **place)
    yield from mean_of(errors - usual, metric="memory_sensitivity", **place)


def on_card(config: object, model: str) -> tuple[Headline, Headline]:
    """The error while hidden, beside that of the last seen position."""
    return Headline(model, "hidden_error"), Headline(LAST_SEEN, "hidden_error")


def tracks(method: str, run: Evidence) -> Finding:
    """Whether a method's error while hidden is under the config's fraction of last-seen's."""
    found = ratio(run, *on_card(None, method))
    error, last_seen = (run.value(each, "hidden_error") for each in (method, LAST_SEEN))
    figures = {"error": error, LAST_SEEN: last_seen}
    return Finding(found.under(run.config["error_mark"]), figures, {"ratio": found})
