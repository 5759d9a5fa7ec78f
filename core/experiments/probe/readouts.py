"""The readouts of one representation, and their scores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...contract.experiment import Context
from ...contract.records import Result
from ...harness.harness import STATE
from ...harness.means import mean_of
from ...numerics.arrays import Array
from ...numerics.linear import RandomFeatures, Ridge, Scaler
from .config import control_of, probes_of

BySplit = Mapping[str, Array]


class Readouts:
    """`states` is (frame, dimension) for train, dev and test, from the method `encoder`.

    If they are wide latents that were reduced, `reduction` says how.
    """

    def __init__(
        self, context: Context, encoder: str, states: BySplit, features: int, reduction: str | None
    ) -> None:
        self._context, self._encoder, self._reduction = context, encoder, reduction
        self.finite = all(np.isfinite(each).all() for each in states.values())
        if not self.finite:  # the fits need numbers; the scores will still be NaN
            states = {name: np.nan_to_num(s, posinf=0, neginf=0) for name, s in states.items()}
        self.scaler = (Scaler.fit_alike if reduction else Scaler.fit)(states["train"])
        scaled = {name: self.scaler(each) for name, each in states.items()}
        layer = RandomFeatures.draw(scaled["train"].shape[1], features, context.rng("features"))
        self.inputs = {"linear": scaled, "nonlinear": {n: layer(s) for n, s in scaled.items()}}
        self._paths = {name: Ridge.paths(each["train"]) for name, each in self.inputs.items()}

    def best(self, readout: str, targets: BySplit) -> Ridge:
        """Fitted on train, with the strength that does best on dev."""
        dev = self.inputs[readout]["dev"]
        fits = self._paths[readout](targets["train"])
        return min(fits, key=lambda fit: ((fit(dev) - targets["dev"]) ** 2).sum())

    def scores(
        self, quantity: str, true: BySplit, units: Array, population: str
    ) -> Iterator[Result]:
        """R² of each readout and its control. `units` name test frames."""
        shuffled = {
            name: self._context.rng(f"shuffle {name}").permutation(true[name])
            for name in ("train", "dev")
        }
        probes = probes_of(self._encoder)
        for probe, (readout, features) in zip(probes, self.inputs.items(), strict=True):
            for method, targets in ((probe, true), (control_of(probe), shuffled)):
                fit = self.best(readout, targets)
                self._charge(method, fit)
                error = (
                    fit(features["test"]) - true["test"] if self.finite else true["test"] * np.nan
                )
                # Each frame's share of R², so that units average to the whole by their frames.
                shares = 1 - (error**2).sum(axis=1) / true["test"].var(axis=0).sum()
                overall, *each = mean_of(
                    shares,
                    units,
                    method=method,
                    metric="r2",
                    condition=quantity,
                    population=population,
                )
                yield from (overall, *each)
                yield replace(overall, metric="probe_dimension", value=len(fit.weights))
                yield replace(overall, metric="probe_strength", value=fit.strength)

    def _charge(self, method: str, fit: Ridge) -> None:
        """A probe has its encoder's budget, and a readout that is taught the true state."""
        self._context.channels.alike(method, self._encoder)
        size = fit.weights.size + fit.intercept.size
        self._context.channels.read_out(method, STATE, size, self._reduction)
