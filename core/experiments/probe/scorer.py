"""What `probe` measures: each encoder's readouts, on the same steps."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...basics.errors import listing
from ...contract.records import Record, Result, Unmeasured
from ...datasets.splits import SPLITS
from ...harness.asking.encoding import Encoding
from ...harness.config import DATA, LEARNED
from ...harness.harness import STEP, Harness
from ...harness.means import mean_of
from ...harness.scorer import Scorer
from ...numerics.arrays import Array
from ...worlds.point_mass.baselines import PHASES
from . import use
from .config import CLOCK, RAW, READOUTS, ProbeConfig, control_of
from .readouts import Readouts

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

_STEPS_TO_FIT_ON = 16


class Probing(Scorer[ProbeConfig]):
    """The targets are the quantities at each split's steps. An angle is its cosine and sine."""

    asks, baselines = ("encode", "__call__"), (LEARNED,)
    taken = (RAW, CLOCK, PHASES, "simulator", *READOUTS, *map(control_of, READOUTS))

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._rows = {split: harness.rows(split) for split in SPLITS}
        quantities, self._true, self._unmoved = harness.quantities, {}, []
        for name in quantities.scored:
            columns = quantities.columns[name]
            points = quantities.meanings[columns].embedded(quantities.values[:, columns])
            if np.ptp(points[self._rows["test"]], axis=0).any():
                self._true[name] = {split: points[rows] for split, rows in self._rows.items()}
            else:
                self._unmoved.append(name)

    def rivals(self) -> Mapping[str, Any]:
        own = self.harness.traits.baselines
        return {
            name: each for name, each in own.items() if callable(each) or hasattr(each, "encode")
        }

    @property
    def steps_to_fit_on(self) -> int:
        harness = self.harness
        shortest = harness.episodes.lengths[np.concatenate(list(harness.splits.values()))].min()
        return min(self.config.clip or _STEPS_TO_FIT_ON, int(shortest))

    def take(self, model: "ModelUnderTest") -> Iterator[Record]:
        harness = self.harness
        if model.name == LEARNED:
            harness.context.channels.grant(LEARNED, reads=["visible"])
        encoding = Encoding(harness, model)
        readouts = self._readouts(model.name, encoding.of_rows, encoding.stated)
        yield from self._scores(readouts)
        imagines = model.offers("predict") and model.offers("encode")
        if imagines and readouts.finite and not harness.context.model_only:
            probed = {q: readouts.best("linear", true).weights for q, true in self._true.items()}
            scaler = readouts.scaler
            del readouts  # which is large, and the model may need a readout of its own
            if reduction := encoding.reduction:
                scaler = reduction.scaler
                probed = {q: reduction.widened(each) for q, each in probed.items()}
            yield from use.measured(harness, model, encoding, scaler, probed)

    def summary(self) -> Iterator[Record]:
        """The raw observation, of the sensors that the model reads, and the clock."""
        harness, channels, model = self.harness, self.harness.context.channels, self.config.model
        if harness.context.model_only:
            return
        sensors = (model and harness.sensors_of(model.method)) or harness.sensors.names
        for name, reads, encode in (
            (RAW, harness.as_channels(sensors), partial(harness.sensors.reduced, names=sensors)),
            (CLOCK, {STEP}, lambda rows: harness.step_of[rows, None].astype(float)),
        ):
            channels.grant(name, reads=reads)
            channels.spend(name, train_units=0)
            yield from self._scores(self._readouts(name, encode))
        if self._unmoved:
            reason = f"No test step differs from another in {listing(self._unmoved)}."
            yield Unmeasured("", "r2 of some quantities", reason)
        if harness.episodes.visible is not None:
            channels.grant(method := DATA if self.config.dataset else "simulator")
            about = {"metric": "hidden_fraction", "split": "all", "population": "all frames"}
            yield from mean_of(~harness.visible, method=method, **about)

    def _readouts(
        self, encoder: str, encode: Callable[[Array], Array], reduction: str | None = None
    ) -> Readouts:
        # All the splits in one pass, since a video is read fastest from its start to its end.
        every = np.sort(np.concatenate(list(self._rows.values())))
        encoded = encode(every)
        states = {name: encoded[np.searchsorted(every, rows)] for name, rows in self._rows.items()}
        del encoded
        return Readouts(self.harness.drawing, encoder, states, self.config.features, reduction)

    def _scores(self, readouts: Readouts) -> Iterator[Result]:
        """Each quantity's scores, and with no condition their mean R²."""
        units = self.harness.units(self._rows["test"])
        population = f"visible steps of {self.harness.source}"
        scores: dict[tuple[str, str | None], list[Result]] = {}
        for name, true in self._true.items():
            for result in readouts.scores(name, true, units, population):
                yield result
                if result.metric == "r2":
                    scores.setdefault((result.method, result.unit), []).append(result)
        population += f", without {listing(self._unmoved)}" if self._unmoved else ""
        for alike in scores.values():
            mean = float(np.mean([result.value for result in alike]))
            yield replace(alike[0], condition="", value=mean, population=population)
