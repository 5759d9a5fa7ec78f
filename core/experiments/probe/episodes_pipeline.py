"""One run of `probe` on episodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...basics.errors import listing
from ...contract.experiment import Context
from ...contract.records import Record, Result, Unmeasured
from ...datasets.splits import SPLITS
from ...harness import harness as channels
from ...harness.asking.encoding import Encoding, usual_reads
from ...harness.config import DATA
from ...harness.harness import STATE, Harness
from ...models.under_test import own_model
from ...numerics.angles import on_circle
from ...numerics.arrays import Array
from .on_episodes import CLOCK, RAW, EpisodeProbeConfig
from .readouts import Readouts

_STEPS_TO_FIT_ON = 16


def run(config: EpisodeProbeConfig, context: Context) -> Iterator[Record]:
    """Probe the user's encoder, the raw observation and the clock, on the same steps."""
    harness = Harness(config, context)
    targets = Targets(harness, config.features)
    sensors = harness.sensors.names
    if config.model:
        own = own_model(config.model, context, ["encode", "__call__"], [RAW, CLOCK, DATA])
        harness.grant(own, usual_reads(harness, own))
        shortest = int(
            harness.episodes.lengths[np.concatenate(list(harness.splits.values()))].min()
        )
        harness.fit(own, min(config.clip or _STEPS_TO_FIT_ON, shortest), 1, harness.layout(own))
        yield from targets.probe(own.name, Encoding(harness, own).of_rows)
        yield from own.weights()
        sensors = harness.sensors_of(own.name) or sensors
    if context.model_only:
        return
    context.channels.grant(RAW, reads=harness.as_channels(sensors))
    context.channels.spend(RAW, train_units=0)
    yield from targets.probe(RAW, partial(harness.sensors.reduced, names=sensors))
    context.channels.grant(CLOCK, reads=[channels.CLOCK])
    context.channels.spend(CLOCK, train_units=0)
    yield from targets.probe(CLOCK, lambda rows: harness.step_of[rows, None].astype(float))
    if targets.unmoved:
        reason = f"No test step differs from another in {listing(targets.unmoved)}."
        yield Unmeasured("", "r2 of some quantities", reason)
    yield from harness.summary()


class Targets:
    """The quantities at each split's steps. An angle is its cosine and sine."""

    def __init__(self, harness: Harness, features: int) -> None:
        self._harness, self._features = harness, features
        self._rows = {split: harness.rows(split) for split in SPLITS}
        quantities, self._true, self.unmoved = harness.quantities, {}, []
        for name in quantities.scored:
            columns = quantities.columns[name]
            points = on_circle(quantities.values[:, columns], quantities.angular[columns])
            if np.ptp(points[self._rows["test"]], axis=0).any():
                self._true[name] = {split: points[rows] for split, rows in self._rows.items()}
            else:
                self.unmoved.append(name)

    def probe(self, encoder: str, encode: Callable[[Array], Array]) -> Iterator[Result]:
        """Each quantity's scores, and with no condition their mean R²."""
        harness = self._harness
        # All the splits in one pass, since a video is read fastest from its start to its end.
        every = np.sort(np.concatenate(list(self._rows.values())))
        encoded = encode(every)
        states = {
            split: encoded[np.searchsorted(every, rows)] for split, rows in self._rows.items()
        }
        del encoded
        readouts = Readouts(harness.drawing, encoder, f"{encoder}/", states, self._features)
        units = harness.units(self._rows["test"])
        population = f"visible steps of {harness.source}"
        scores: dict[tuple[str, str | None], list[Result]] = {}
        for name, true in self._true.items():
            for result in readouts.scores(name, true, STATE, units, population):
                yield result
                if result.metric == "r2":
                    scores.setdefault((result.method, result.unit), []).append(result)
        population += f", without {listing(self.unmoved)}" if self.unmoved else ""
        for alike in scores.values():
            mean = float(np.mean([result.value for result in alike]))
            yield replace(alike[0], condition="", value=mean, population=population)
