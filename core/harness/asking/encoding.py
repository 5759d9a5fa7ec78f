"""A model's representation of some steps, with each frame encoded once."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...basics.errors import ExperimentError, ModelRaisedError
from ...models.answers import checked
from ...numerics.arrays import Array
from ..episode_splits import Windows
from ..harness import Harness

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

FRAMES_IN_A_CLIP = 32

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
        self.width: int | None = None

    def of_rows(self, rows: Array) -> Array:
        """(row, dimension) for some rows of the dataset, which are in order and differ."""
        encoded = np.empty((0, 0))
        for clips in self._clips(rows):
            places = np.searchsorted(rows, clips).clip(max=len(rows) - 1)
            wanted = rows[places] == clips
            states = self.of(Windows(clips, clips))
            encoded = encoded if len(encoded) else np.empty((len(rows), states.shape[-1]))
            encoded[places[wanted]] = states[wanted]
            self._harness.context.progress(
                places.max() / len(rows), f"encoding with {self._subject.name}"
            )
        return encoded

    def of(self, shown: Windows) -> Array:
        """(row, step, dimension) for one batch."""
        subject = self._subject
        data = self._harness.hand(subject.name, shown, self._harness.layout(subject))
        if subject.offers("encode"):
            answer = self._pooled(call(self._harness, subject, "encode", data), 2)
            states = checked(f"{subject.name}.encode", answer, (*shown.rows.shape, ...))
        else:
            inputs = [data[name] for name in self._harness.sensors_of(subject.name)]
            if not inputs:
                raise ExperimentError(
                    f"{subject.name} reads no sensor, so it has nothing to encode."
                )
            vectors = [each for each in inputs if each.ndim == 3]
            inputs = [e for e in inputs if e.ndim > 3] + ([np.dstack(vectors)] if vectors else [])
            states = np.concatenate([self._singly(each) for each in inputs], axis=-1)
        if self.width not in (None, states.shape[-1]):
            raise ExperimentError(
                f"{subject.name} encoded one step as {self.width} numbers, and another as "
                f"{states.shape[-1]}."
            )
        self.width = states.shape[-1]
        return states

    def _singly(self, inputs: Array) -> Array:
        flat = inputs.reshape(-1, *inputs.shape[2:])
        parts = []
        for batch in self._harness.batches(len(flat), 1):
            answer = self._pooled(call(self._harness, self._subject, "__call__", flat[batch]), 1)
            parts.append(checked(self._subject.name, answer, (len(flat[batch]), ...)))
        return np.concatenate(parts).reshape(*inputs.shape[:2], -1)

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

    def _clips(self, rows: Array) -> Iterator[Array]:
        """Batches (row, step) that cover the rows. For `encode` they are stretches of episodes."""
        harness = self._harness
        if not self._subject.offers("encode"):
            yield from (rows[batch, None] for batch in harness.batches(len(rows), 1))
            return
        lengths = harness.episodes.lengths[harness.episode_of[rows]]
        size = harness.config.clip or (
            FRAMES_IN_A_CLIP if harness.sensors.cameras else lengths.max()
        )
        offsets = harness.step_of[rows] % size
        starts, first = np.unique(rows - offsets, return_index=True)
        sizes = np.minimum(size, (lengths - harness.step_of[rows] + offsets)[first])
        for steps, members in itertools.groupby(range(len(starts)), sizes.__getitem__):
            alike = starts[list(members), None] + np.arange(steps)
            yield from (alike[batch] for batch in harness.batches(len(alike), steps))


def call(harness: Harness, subject: "ModelUnderTest", method: str, data: Any) -> Any:
    """A model's answer. If it raises on frames, their layout is the likeliest cause."""
    try:
        return subject.call(method, data)
    except ModelRaisedError as error:
        chosen = harness.config.layout or hasattr(subject.model, "layout")
        if chosen or not harness.sensors.cameras:
            raise
        raise ModelRaisedError(f"{error}{_HINT}") from error.__cause__
