"""What `permanence` measures of each way of following the same gaps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...contract.records import Artifact, Record, Result
from ...harness.asking.encoding import Encoding
from ...harness.asking.forecast import Forecast
from ...harness.asking.forecaster import LATENT, Forecaster
from ...harness.asking.readout import Readout
from ...harness.config import BASELINES, LAST_SEEN, LEARNED
from ...harness.harness import FUTURE, Harness
from ...harness.means import mean_of
from ...harness.rollouts import KeptRollouts
from ...harness.scorer import Scorer
from ...numerics.arrays import Array, Bundle, sections
from .config import PermanenceConfig
from .gaps import Gaps
from .scenes import Scenes

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

ORACLE = "oracle"
PATHS = "paths.safetensors"

Follower = Callable[[Gaps, int], Forecast]
"""The state from each gap's start on, when so many steps before it are kept."""


class Following(Scorer[PermanenceConfig]):
    """A model follows the gaps with `track` or `predict`, and with `encode` through a readout."""

    asks = ("track", "predict", "encode", "__call__")
    baselines, taken = (LAST_SEEN, *BASELINES[1:], LEARNED), (ORACLE,)

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        config = self.config
        self._gaps = gaps = Gaps.of_test(harness, config)
        self._scenes = (
            Scenes(harness, gaps, config.scenes, config.objects) if config.scenes else None
        )
        self._bands = {
            width: Gaps.first_of_each(harness, config, split)
            for width, split in zip(config.half_widths, config.replays, strict=True)
        }
        self._source = f"{harness.source}, hidden as {config.hide}"
        self._predicted: dict[str, Array] = {}
        self.rollouts = KeptRollouts(harness, gaps.rows, config.context)

    def take(self, model: "ModelUnderTest") -> Iterator[Result]:
        harness, name, encoding, readout = self.harness, model.name, None, None
        everything = self.config.context + self.config.history
        if (resets := getattr(model.model, "trained_with_resets", None)) is not None:
            about: dict[str, Any] = {"metric": "trained_with_resets", "population": "the model"}
            yield Result(method=name, value=bool(resets), n=1, **about)
        if model.offers("track"):
            tracker = Forecaster(harness, model, "track")
            yield from self._follow(name, lambda g, kept: g.tracked(tracker, kept), everything)
        elif model.offers("predict"):
            own = Forecaster(harness, model)
            yield from self._follow(
                name, lambda g, kept: g.predicted(own, kept), self.config.context
            )
            for floor, found in own.floors(self._gaps.future):
                yield from self._scores(floor, found)
            if own.predicts == LATENT:
                encoding, readout = own.encoding, own.readout
        if model.offers("track") or model.offers("predict"):
            if name == LEARNED or not model.offers("encode"):
                return
            harness.context.channels.alike(name := f"{name}/encode", model.name, samples=None)
        latents = encoding or Encoding(harness, model)
        reading = readout or Readout(harness, latents)
        reading.charge(name)
        yield from self._follow(name, lambda g, kept: g.encoded(latents, reading, kept), everything)

    def summary(self) -> Iterator[Record]:
        """On the point mass the truth stands as an oracle, and paths are kept to be drawn."""
        harness, quantities = self.harness, self.harness.quantities
        yield self.rollouts.artifact()
        if not self.config.world or harness.context.model_only:
            return
        yield self._paths()
        harness.context.channels.grant(ORACLE, reads=[FUTURE])
        harness.context.channels.spend(ORACLE, train_units=0)
        yield from self._follow(ORACLE, lambda g, kept: Forecast(g.true, quantities.meanings), 0)

    def _follow(self, method: str, follower: Follower, steps: int) -> Iterator[Result]:
        """Every measure of one way of following the gaps, which sees so many `steps` before."""
        harness, gaps = self.harness, self._gaps
        forecast = follower(gaps, steps)
        self._predicted[method] = forecast.state
        yield from self._scores(method, forecast)
        errors = harness.distances(forecast.state, gaps.true).get("")
        if errors is None or harness.context.split == "dev":
            return
        measure, source = partial(mean_of, method=method), self._source_of("")
        if self._scenes:
            switches = self._scenes.switches(forecast.state)
            yield from measure(switches, metric="switch_rate", population=f"scenes of {source}")
        for width, band in ((w, band) for w, band in self._bands.items() if len(band.rows)):
            last = np.arange(len(band.rows)), band.lengths - 1
            final = harness.distances(follower(band, steps).state, band.true)[""][last]
            undriven = "undriven test episodes with a usable gap at this half-width"
            at = partial(measure, axis="half_width", level=width, population=undriven)
            yield from at(final, band.units, metric="final_hidden_error")
            yield from at(band.lengths, metric="gap_steps")
        # An oracle does not look at the steps that would be taken away.
        oracle = harness.context.channels.budgets[method].oracle
        for kept in (k for k in (0, *self.config.contexts) if k < steps and not oracle):
            place = {"axis": "context", "level": kept} if kept else {"condition": "reset"}
            at = partial(measure, population=_hidden_frames(source), **place)
            shorter = harness.distances(follower(gaps, kept).state, gaps.true)[""]
            yield from at(shorter[gaps.hidden], metric="hidden_error")
            yield from at((shorter - errors)[gaps.hidden], metric="memory_sensitivity")

    def _scores(self, method: str, forecast: Forecast) -> Iterator[Result]:
        harness, gaps = self.harness, self._gaps
        self.rollouts.add_forecast(method, forecast)
        for condition, distance in harness.distances(forecast.state, gaps.true).items():
            yield from self._errors(distance, method=method, condition=condition)
        measure = partial(mean_of, method=method, population=_hidden_frames(self._source))
        scored, units = harness.quantities.scored_columns, gaps.units[gaps.hidden.nonzero()[0]]
        scored = scored[~forecast.meanings.choice[scored]]  # which have no interval or density
        if forecast.has_coverage and len(scored):
            inside = forecast.inside_90(gaps.true)[gaps.hidden][:, scored]
            yield from measure(inside.mean(axis=1), metric="coverage_90")
        if forecast.std is not None and forecast.samples is None and len(scored):
            surprise = forecast.surprise(gaps.true)[gaps.hidden][:, scored]
            yield from measure(surprise.sum(axis=1), units, metric="nll")
        meanings, path = forecast.meanings, forecast.meanings.unwound(forecast.state)
        moves = meanings.difference(path[:, 1:], path[:, :-1])
        changes = meanings.of_differences.difference(moves[:, 1:], moves[:, :-1])
        if (bends := harness.sizes(changes).get("")) is not None:
            late = f"{_hidden_frames(self._source_of(''))}, from the third on"
            yield from measure(
                bends[gaps.hidden[:, 2:]], metric="step_incoherence", population=late
            )

    def _errors(self, distance: Array, **about: str) -> Iterator[Result]:
        """While hidden and at reappearance, from the `distance` (gap, step) to the truth."""
        gaps, source = self._gaps, self._source_of(about["condition"])
        hidden = partial(mean_of, metric="hidden_error", **about)
        units = gaps.units[gaps.hidden.nonzero()[0]]
        yield from hidden(distance[gaps.hidden], units, population=_hidden_frames(source))
        for step, lasting in enumerate(gaps.hidden.T):
            population = f"usable gaps in {source} that last this long"
            yield from hidden(
                distance[lasting, step], axis="horizon", level=step + 1, population=population
            )
        back = partial(mean_of, metric="reappearance_error", **about)
        lengths = gaps.lengths[gaps.ended]
        errors, population = distance[gaps.ended, lengths], f"usable gaps in {source} that end"
        yield from back(errors, gaps.units[gaps.ended], population=population)
        for length in np.unique(lengths):
            population = f"usable gaps of this length in {source}"
            yield from back(
                errors[lengths == length], axis="length", level=length, population=population
            )

    def _source_of(self, condition: str) -> str:
        return self._source + self.harness.without(condition)

    def _paths(self) -> Artifact:
        """Each test episode's positions, and those that were predicted while it was hidden."""
        harness, gaps = self.harness, self._gaps
        tested = np.flatnonzero(harness.in_split("test")).reshape(len(harness.splits["test"]), -1)
        predicted = {}
        for method, states in self._predicted.items():
            positions = np.full((len(harness.visible), 2), np.nan)
            positions[gaps.future[gaps.hidden]] = states[gaps.hidden][:, :2]
            predicted[method] = positions[tested]
        true = {"true": harness.quantities.values[tested, :2], "visible": harness.visible[tested]}
        return Artifact(PATHS, Bundle(true | sections({"predicted": predicted})).to_bytes())


def _hidden_frames(source: str) -> str:
    return f"hidden frames of usable gaps in {source}"
