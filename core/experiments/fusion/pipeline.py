"""One run of `fusion` on a sensor dataset."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from ...contract.budget import Inputs
from ...contract.experiment import Context
from ...contract.records import Fitting, Record, Result
from ...harness.panels import user_compiler
from ...harness.panels.accuracy import Prediction
from ...harness.panels.bench import Bench
from ...harness.panels.design import panel_channel
from ...harness.panels.networks import FittedMap
from ...numerics.arrays import Array
from .beliefs import Factor, combine, factor_of, of_another
from .experiment import OTHER_METHODS, DatasetFusionConfig

_BOTH = "both"


def run(config: DatasetFusionConfig, context: Context) -> Iterator[Record]:
    """Fit a compiler to each sensor, and score the ways of joining them."""
    bench = yield from Bench.set_up(config, context, compilers=3)
    panels = dict(zip(bench.design.sensors, "AB", strict=True))
    beliefs = Beliefs(config, bench)
    if config.model:
        found = yield from user_compiler.branches(
            config.model, bench, panels.items(), OTHER_METHODS
        )
        own = {f"{config.model.method}/{sensor}": each for (sensor, _), each in found.items()}
        yield from beliefs.alone_and_fused(own, config.model.method)
    if context.model_only:
        return

    compilers, alone = {}, {}
    for sensor, panel in panels.items():
        channel, name = panel_channel(sensor, panel), (sensor, f"panel_{panel.lower()}")
        data = bench.grant(sensor, [channel])
        compilers[channel], alone[sensor] = yield from bench.fit(name, data, channel, panel)
        bench.charge(sensor, [compilers[channel]])
    for method in ("fused", "averaged", "mismatched"):
        bench.grant(method, list(compilers))
        bench.charge(method, compilers.values())
    yield from beliefs.alone_and_fused(alone, "fused")

    accuracy, (first, second) = bench.accuracy, alone.values()
    yield from accuracy.of("averaged", "", (first.responses + second.responses) / 2)
    swapped = of_another(accuracy.size, context.rng("mismatch"))
    yield from beliefs.joined(
        "mismatched", [beliefs.factor(first), beliefs.factor(second, swapped)]
    )
    compilers[_BOTH], together = yield from _one_compiler(bench, list(compilers))
    yield from accuracy.of("one-compiler", "", together.responses)
    yield from accuracy.references(beliefs.oracle.responses, "fused")
    yield bench.weights(compilers)


class Beliefs:
    """Turns compilers' coordinates into Gaussian factors, and scores their products."""

    def __init__(self, config: DatasetFusionConfig, bench: Bench) -> None:
        self._bench, self._accuracy, self._full = bench, bench.accuracy, config.belief == "full"
        self.oracle = bench.oracle()
        # Every compiler may learn from these, so its spread needs no further budget.
        self._dev = bench.coordinates(bench.grant("population", [])["dev"])

    def factor(self, found: Prediction, order: Array | slice = slice(None)) -> Factor:
        """A compiler's factor for each test entity, with the spread of its errors on dev."""
        tested, dev = np.split(found.coordinates, [self._accuracy.size])
        errors = dev - self._dev
        moments = errors.T @ errors / len(errors)
        return factor_of(tested[order], moments if self._full else np.diag(np.diag(moments)))

    def alone_and_fused(self, alone: Mapping[str, Prediction], fused: str) -> Iterator[Result]:
        """The results of each of these methods, and under the name `fused`, of their product."""
        for method, found in alone.items():
            yield from self._accuracy.of(method, "", found.responses)
            yield self._coverage(method, [self.factor(found)])
        yield from self.joined(fused, [self.factor(found) for found in alone.values()])

    def joined(self, method: str, factors: Sequence[Factor]) -> Iterator[Result]:
        """The error of the response at the product's mean, and the product's coverage."""
        predicted = self._bench.predict(combine(factors).mean.numpy())
        yield from self._accuracy.of(method, "", predicted.responses)
        yield self._coverage(method, factors)

    def _coverage(self, method: str, factors: Sequence[Factor]) -> Result:
        covered = combine(factors).coverage(torch.tensor(self.oracle.coordinates))
        return self._accuracy.result(method, "coverage_90", "", covered)


def _one_compiler(bench: Bench, channels: Sequence[str]) -> Fitting[tuple[FittedMap, Prediction]]:
    """It sees both panels' conditions, with each sensor's features in columns of their own."""
    method, data = "one-compiler", {}
    for split, handed in bench.grant(method, channels).items():
        first, second = (handed[channel] for channel in channels)
        both = np.pad(first, [(0, 0), (0, 0), (0, second.shape[2]), (0, second.shape[3])])
        both[:, :, first.shape[2] :, first.shape[3] :] = second
        data[split] = Inputs(method, split, {**handed, _BOTH: both}, [bench.bridge])
    compiler, found = yield from bench.fit((method, ""), data, _BOTH, "AB")
    bench.charge(method, [compiler])
    return compiler, found
