"""One run of `sensor-consistency`: split, fit each method under its budget, predict, score."""

import itertools
from collections.abc import Iterator, Mapping

from ...contract.experiment import Context
from ...contract.records import Fitting, Record
from ...harness.panels import user_compiler
from ...harness.panels.accuracy import Prediction
from ...harness.panels.bench import Bench
from ...harness.panels.design import panel_channel
from ...harness.panels.networks import FittedMap
from ...numerics.arrays import Array
from .config import OTHER_METHODS, SensorConfig
from .scoring import Scorer


def run(config: SensorConfig, context: Context) -> Iterator[Record]:
    """The whole procedure, for a prepared config. A branch is one sensor on one panel."""
    bench = yield from Bench.set_up(config, context, compilers=6)
    design, scorer = bench.design, Scorer(bench.accuracy, config.resamples, context)
    keys = list(itertools.product(design.sensors, design.panels))
    if config.model:
        own = yield from user_compiler.branches(config.model, bench, keys, OTHER_METHODS)
        yield from scorer.own_results(config.model.method, own)
    if context.model_only:
        return

    # The control loses the link between one sensor and the entities, inside each split.
    lost = next(sensor for sensor in design.sensors if sensor != design.target)
    order = {s: context.rng(f"shuffle {s}").permutation(len(e)) for s, e in bench.split.items()}
    compilers, branches, shuffled = {}, {}, {}
    for key in keys:
        compilers[panel_channel(*key)], branches[key] = yield from _fit(bench, key[0], *key, {})
        shuffled[key] = branches[key]
        if key[0] == lost:
            _, shuffled[key] = yield from _fit(bench, "shuffled-control", *key, order)

    for sensor in design.sensors:
        channels = [panel_channel(sensor, panel) for panel in design.panels]
        bench.charge(sensor, [compilers[channel] for channel in channels])
    for method in ("cross-sensor", "coordinates", "shuffled-control"):
        bench.grant(method, list(compilers))
        bench.charge(method, compilers.values())
    yield from scorer.records(branches, shuffled, bench.oracle().responses)
    yield bench.weights(compilers)


def _fit(
    bench: Bench, method: str, sensor: str, panel: str, order: Mapping[str, Array]
) -> Fitting[tuple[FittedMap, Prediction]]:
    channel = panel_channel(sensor, panel)
    data = bench.grant(method, [channel])
    for split, rows in order.items():
        data[split][channel][:] = data[split][channel][rows]
    return (yield from bench.fit((method, f"panel_{panel.lower()}"), data, channel, panel))
