"""A frozen map from latents or thumbnails to the state."""

import numpy as np

from ...numerics.arrays import Array
from ...numerics.linear import RandomFeatures, Ridge, Scaler
from ..harness import STATE, Harness
from .encoding import Encoding

_FEATURES = 256


class Readout:
    """Ridge regression, fitted on visible training steps, from latents or else the sensors.

    Dev steps choose the strength, and whether random features are added to the inputs.
    """

    def __init__(self, harness: Harness, encoding: Encoding | None) -> None:
        self._harness, self._meanings = harness, harness.quantities.meanings
        self._encoding = encoding
        rows = [harness.rows(split) for split in ("train", "dev")]
        train, dev = map(self._inputs_at, rows)
        self._finite = np.isfinite(train).all() and np.isfinite(dev).all()
        train, dev = (np.nan_to_num(each, posinf=0, neginf=0) for each in (train, dev))
        self._scaler = (Scaler.fit_alike if encoding and encoding.is_wide else Scaler.fit)(train)
        self._layer = RandomFeatures.draw(train.shape[1], _FEATURES, harness.rng("readout"))
        wanted = [self._meanings.embedded(harness.quantities.values[each]) for each in rows]
        self._targets = Scaler.fit(wanted[0])
        candidates = []
        for nonlinear in (False, True):
            tried = self._features(dev, nonlinear)
            for fit in Ridge.path(self._features(train, nonlinear), self._targets(wanted[0])):
                candidates.append(
                    (((fit(tried) - self._targets(wanted[1])) ** 2).mean(0), nonlinear, fit)
                )
        # Each column has its own best, so that one which is only noise spoils no other.
        self._best = [
            min(candidates, key=lambda each: each[0][column])[1:]
            for column in range(wanted[0].shape[1])
        ]

    def charge(self, method: str) -> None:
        """Record that a method's results come through a readout that was taught the state."""
        size = sum(len(fit.weights) + 1 for _, fit in self._best)
        reduction = self._encoding.stated if self._encoding else None
        self._harness.context.channels.read_out(method, STATE, size, reduction)

    def __call__(self, inputs: Array) -> Array:
        """The state (..., column) for inputs (..., width). It is NaN if the fit saw any NaN."""
        return self._state(self._encoding.reduced(inputs) if self._encoding else inputs)

    def of_rows(self, rows: Array) -> Array:
        """The state (..., column) that it reads at some rows (...) of the dataset."""
        every, places = np.unique(rows, return_inverse=True)
        return self._state(self._inputs_at(every))[places.reshape(rows.shape)]

    def _inputs_at(self, rows: Array) -> Array:
        if self._encoding:
            return self._encoding.of_rows(rows)
        return self._harness.sensors.reduced(rows, self._harness.sensors.names)

    def _state(self, inputs: Array) -> Array:
        flat = inputs.reshape(-1, inputs.shape[-1])
        with np.errstate(all="ignore"):
            features = {kind: self._features(flat, kind) for kind, _ in self._best}
            columns = [
                features[kind] @ fit.weights[:, column] + fit.intercept[column]
                for column, (kind, fit) in enumerate(self._best)
            ]
            points = np.stack(columns, axis=1) * self._targets.scale + self._targets.mean
        state = self._meanings.from_embedded(points).reshape(*inputs.shape[:-1], -1)
        return state if self._finite else np.full_like(state, np.nan)

    def _features(self, inputs: Array, nonlinear: bool) -> Array:
        scaled = self._scaler(inputs)
        return np.hstack([scaled, self._layer(scaled)]) if nonlinear else scaled
