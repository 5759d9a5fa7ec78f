"""What a model predicts for each candidate, from one context for each trial."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...basics.errors import ExperimentError
from ...contract.budget import Inputs
from ...harness.asking.forecaster import LATENT, OBSERVATIONS, Forecaster
from ...harness.asking.sampling import Values, same
from ...harness.episode_splits import Windows
from ...harness.harness import Harness
from ...numerics.arrays import Array, SharedRow

# Of vectors. With the usual 256, a small network spends most of its time in being called.
_ROWS_IN_A_BATCH = 2048
_ROWS_COMPARED = 4


@dataclass(frozen=True)
class Imagined:
    """A batch of futures. Each row has its trial's index, and its candidate's `actions`."""

    trials: Array
    actions: Array
    values: Values
    _method: Forecaster
    _seen: Array | None

    def states(self) -> Array:
        """What was predicted, as the state (row, step, column)."""
        return self._method.as_state(self.values, self._seen)

    def end(self) -> Array:
        """The last of those. Only the world's own way to the state needs the steps before it."""
        first = -1 if self._seen is None else 0
        last = {name: each[:, first:] for name, each in self.values.items()}
        return self._method.as_state(last, self._seen)[:, -1]


Measure = Callable[[Imagined], Array]
"""Gives a number for each row."""


@dataclass(frozen=True)
class Contexts:
    """What a method may see of some trials. `seen` is for the world's own way to the state."""

    trials: Array
    data: Inputs
    seen: Array | None


class Imagining:
    """Frames are large, so there a batch is of one trial, whose context is shared if it can be."""

    def __init__(self, method: Forecaster, samples: int) -> None:
        self._method, self._harness = method, method.harness
        self.samples = samples if method.noise.random else 1
        self._frames = not method.is_ours and bool(self._harness.sensors.cameras)
        self._sharing: tuple[bool, bool] | None = None if self._frames else (False, False)
        """Whether the model gets a view of the context and no copies, and encodes it only once."""

    def contexts(self, live: Harness, trials: Array) -> Contexts:
        """`live` has an episode for each of these trials."""
        rows = live.episodes.starts[:, None] + np.arange(live.config.context)
        shown = Windows(rows, rows[:, :-1])
        seen = live.observations(shown) if live.traits.read_state else None
        return Contexts(trials, live.hand(self._method.name, shown, self._method.layout), seen)

    @np.errstate(all="ignore")
    def measured(self, contexts: Contexts, candidates: Array, measure: Measure) -> Array:
        """For actions (trial, candidate, step, ...), a measure's mean over the model's samples."""
        count = candidates.shape[1]
        actions = candidates.reshape(-1, *candidates.shape[2:])
        totals = np.zeros(len(actions))
        for batch in self._batches(*candidates.shape[:3]):
            owners = np.arange(batch.start, batch.stop) // count
            if self._sharing is None:
                self._sharing = self._cheapest(contexts, owners[:_ROWS_COMPARED], actions[batch])
            seen = None if contexts.seen is None else contexts.seen[owners]
            for _ in range(self.samples):
                values = self._answer(contexts, owners, actions[batch], *self._sharing)
                future = Imagined(
                    contexts.trials[owners], actions[batch], values, self._method, seen
                )
                totals[batch] += measure(future)
        return totals.reshape(-1, count) / self.samples

    def _batches(self, trials: int, count: int, horizon: int) -> Iterator[slice]:
        method, config = self._method, self._harness.config
        steps = dict.fromkeys((OBSERVATIONS, LATENT), config.context)
        steps[method.predicts] = config.context + horizon
        size = _ROWS_IN_A_BATCH
        if self._frames:
            size = self._harness.sensors.rows_in_a_batch(steps[OBSERVATIONS])
        if method.encoding:
            size = min(size, method.encoding.most(steps[LATENT]) or size)
        size = size if method.is_ours else config.batch_size or size
        together = count if self._frames else trials * count
        for first in range(0, trials * count, together):
            for start in range(first, first + together, size):
                yield slice(start, min(start + size, first + together))

    def _answer(
        self, contexts: Contexts, owners: Array, actions: Array, viewed: bool, encoded_once: bool
    ) -> Values:
        def of_rows(each: Array) -> Any:
            if viewed and each.ndim > 3:
                return SharedRow(each[owners[0]], len(owners))
            return each[owners]

        arrays = {name: of_rows(each) for name, each in contexts.data.items()}
        if "actions" in arrays:
            arrays["actions"] = np.concatenate([arrays["actions"], actions], axis=1)
        subject = self._method.subject
        with subject.encoding_by(_once) if encoded_once else nullcontext():
            return self._method.predicted(Inputs(subject.name, "test", arrays), actions.shape[:2])

    def _cheapest(self, contexts: Contexts, owners: Array, actions: Array) -> tuple[bool, bool]:
        """The most sharing with which some candidates get the answers that copies give them.

        A model may write to what it is given, and its `encode` may read the later actions.
        """

        def ask(*sharing: bool) -> Values:
            self._harness.seed(self._method.subject)
            return self._answer(contexts, owners, actions[: len(owners)], *sharing)

        if len(owners) < 2 or self._harness.context.rehearsing:
            return False, False
        from_copies = ask(False, False)
        for sharing in ((True, True), (True, False))[not self._method.subject.offers("encode") :]:
            with suppress(ExperimentError):
                if same(from_copies, ask(*sharing)):
                    return sharing
        return False, False


def _once(encode: Callable[..., Any], data: Mapping[str, Any]) -> Any:
    """The latents of the first row, for every row."""
    rows = len(next(iter(data.values())))
    return encode({name: each[:1] for name, each in data.items()})[[0] * rows]
