"""A model's representation of some steps. Wide latents are held a batch at a time, and reduced."""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...basics.errors import ExperimentError, ModelRaisedError
from ...models.answers import checked
from ...numerics.arrays import Array
from ...numerics.reduction import Reduction
from ..baselines.handcrafted import Baseline
from ..episode_splits import Windows
from ..harness import Harness

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

FRAMES_IN_A_CLIP = 32
WIDEST_UNREDUCED = 2048
MOST_LATENT_VALUES = 8_000_000
"""In a batch of wide latents."""

_STEPS_TO_FIND_THE_WIDTH = 256

_HINT = (
    " It was given frames as uint8 (height, width, channel); for floats from 0 to 1 with the "
    "channels first, set layout='chw'."
)


def usual_reads(harness: Harness, subject: "ModelUnderTest") -> list[str]:
    """What a model reads if it declares nothing. A plain callable gets frames, if there are any."""
    if any(map(subject.offers, ("encode", "predict", "track"))):
        return [*harness.inputs, "visible"]
    return list(harness.sensors.cameras) or harness.channels


class Encoding:
    """Through a model's `encode`, or else by calling it on single frames or vectors."""

    def __init__(self, harness: Harness, subject: "ModelUnderTest") -> None:
        self._harness, self._subject = harness, subject
        video = None if subject.offers("encode") else getattr(subject.model, "clip_frames", None)
        self._back = np.arange(video)[::-1] if video else np.array(0)
        """How far each frame of a video model's clip lies before the step that it stands for."""
        # The width decides the size of the batches, so a small one comes first.
        clips = next(self._clips(harness.rows("train")[:2], _STEPS_TO_FIND_THE_WIDTH))
        with nullcontext() if isinstance(subject.model, Baseline) else subject.generators.kept():
            self.width: int = self._at(clips[harness.batches(*clips.shape)[0]]).shape[-1]
        self.is_wide = self.width > WIDEST_UNREDUCED

    @cached_property
    def reduction(self) -> Reduction | None:
        """Of wide latents. It is fitted on the training steps, which are encoded once for that."""
        if not self.is_wide:
            return None
        harness, rows = self._harness, self._harness.rows("train")
        targets = harness.quantities.meanings.embedded(harness.quantities.values[rows])
        return Reduction.fit(self._in_batches(rows), targets, harness.rng("reduction"))

    @property
    def stated(self) -> str | None:
        """What a budget says of the reduction."""
        if not self.reduction:
            return None
        said = f"from {self.width:,} numbers to {len(self.reduction.basis):,}, fitted on train"
        # An encoder that remembers earlier steps is the worse for it, if its episodes are cut.
        steps = self._clip(self.most(1))
        cut = self._subject.offers("encode") and steps < self._clip(None)
        return f"{said}, in clips of {steps:,} steps" if cut else said

    def reduced(self, latents: Array) -> Array:
        """Latents (..., width) as a readout takes them. Narrow ones stay as they are."""
        return self.reduction(latents) if self.reduction else latents

    def of_rows(self, rows: Array) -> Array:
        """Reduced latents (row, dimension) for rows of the dataset that are in order and differ."""
        width = len(self.reduction.basis) if self.reduction else self.width
        encoded, done = np.empty((len(rows), width)), 0
        for batch in self._in_batches(rows):
            encoded[done : (done := done + len(batch))] = self.reduced(batch)
        return encoded

    def whole(self, rows: Array) -> Array:
        """Latents (..., width) that are not reduced, for no more rows (...) than a batch has."""
        every, places = np.unique(rows, return_inverse=True)
        return np.concatenate(list(self._in_batches(every)))[places.reshape(rows.shape)]

    def of(self, shown: Windows) -> Array:
        """Latents (row, step, width) that are not reduced, for one batch."""
        return self._of_its_width(self._asked(shown, 0))

    def most(self, each: int) -> int | None:
        """How many rows with so many latents `each` may be held at once, if there is a limit."""
        return max(MOST_LATENT_VALUES // (each * self.width), 1) if self.is_wide else None

    def _in_batches(self, rows: Array) -> Iterator[Array]:
        """The latents (row, width) of some rows, in their order."""
        for clips in self._clips(rows, self.most(1)):
            count, steps = clips.shape
            for batch in self._harness.batches(count, steps * self._back.size, self.most(steps)):
                some = clips[batch]
                places = np.searchsorted(rows, some).clip(max=len(rows) - 1)
                yield self._of_its_width(self._at(some))[rows[places] == some]
                self._harness.context.progress(
                    places.max() / len(rows), f"encoding with {self._subject.name}"
                )

    def _of_its_width(self, latents: Array) -> Array:
        if latents.shape[-1] != self.width:
            raise ExperimentError(
                f"{self._subject.name} encoded one step as {self.width} numbers, and another as "
                f"{latents.shape[-1]}."
            )
        return latents

    def _at(self, clips: Array) -> Array:
        shown = clips - np.minimum(self._back, self._harness.step_of[clips])
        return self._asked(Windows(shown, shown), self._back.size - 1)

    def _asked(self, shown: Windows, since: int) -> Array:
        """Steps before `since` only fill a video model's first clip."""
        subject = self._subject
        data = self._harness.hand(subject.name, shown, self._harness.layout(subject))
        if subject.offers("encode"):
            answer = self._pooled(call(self._harness, subject, "encode", data), 2)
            return checked(f"{subject.name}.encode", answer, (*shown.rows.shape, ...))
        inputs = [data[name] for name in self._harness.sensors_of(subject.name)]
        if not inputs:
            raise ExperimentError(f"{subject.name} reads no sensor, so it has nothing to encode.")
        vectors = [each for each in inputs if each.ndim == 3]
        inputs = [e for e in inputs if e.ndim > 3] + ([np.dstack(vectors)] if vectors else [])
        return np.concatenate([self._singly(each, since) for each in inputs], axis=-1)

    def _singly(self, inputs: Array, since: int) -> Array:
        """Each step by itself, or as the end of a clip, in which the first frame may repeat."""
        places = np.indices(inputs.shape[:2])[..., since:]
        rows, steps = places.reshape(2, -1, *[1] * self._back.ndim)
        parts = []
        for batch in self._harness.batches(len(rows), self._back.size):
            given = inputs[rows[batch], np.maximum(steps[batch] - self._back, 0)]
            answer = self._pooled(call(self._harness, self._subject, "__call__", given), 1)
            parts.append(checked(self._subject.name, answer, (len(given), ...)))
        return np.concatenate(parts).reshape(len(inputs), inputs.shape[1] - since, -1)

    def _pooled(self, answer: Any, leading: int) -> Any:
        """A `last_hidden_state` is tokens (token, width), or a map (width, height, breadth)."""
        tokens = getattr(answer, "last_hidden_state", None)
        if tokens is None:
            return answer
        if tokens.ndim == leading + 3:
            tokens = tokens.reshape(*tokens.shape[: leading + 1], -1).swapaxes(-1, -2)
        if tokens.ndim != leading + 2 or self._harness.config.pooling == "none":
            return tokens
        return tokens.mean(leading) if self._harness.config.pooling == "mean" else tokens[..., 0, :]

    def _clips(self, rows: Array, longest: int | None) -> Iterator[Array]:
        """Groups (clip, step) that cover the rows. For `encode` they are stretches of episodes."""
        harness = self._harness
        if not self._subject.offers("encode"):
            yield rows[:, None]
            return
        lengths = harness.episodes.lengths[harness.episode_of[rows]]
        size = self._clip(longest)
        offsets = harness.step_of[rows] % size
        starts, first = np.unique(rows - offsets, return_index=True)
        sizes = np.minimum(size, (lengths - harness.step_of[rows] + offsets)[first])
        for steps, members in itertools.groupby(range(len(starts)), sizes.__getitem__):
            yield starts[list(members), None] + np.arange(steps)

    def _clip(self, longest: int | None) -> int:
        """The steps of a clip. Vectors come as whole episodes, as far as `longest` allows."""
        harness = self._harness
        whole = longest or int(harness.episodes.lengths.max())
        return harness.config.clip or (FRAMES_IN_A_CLIP if harness.sensors.cameras else whole)


def call(harness: Harness, subject: "ModelUnderTest", method: str, data: Any) -> Any:
    """A model's answer. If it raises on frames, their layout is the likeliest cause."""
    try:
        return subject.call(method, data)
    except ModelRaisedError as error:
        chosen = harness.config.layout or hasattr(subject.model, "layout")
        if chosen or not harness.sensors.cameras:
            raise
        raise ModelRaisedError(f"{error}{_HINT}") from error.__cause__
