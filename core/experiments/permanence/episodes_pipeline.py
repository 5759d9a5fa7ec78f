"""One run of `permanence` on episodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...basics.errors import UnsupportedError
from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.asking.encoding import Encoding
from ...harness.asking.forecast import Forecast
from ...harness.asking.forecaster import Forecaster
from ...harness.asking.readout import Readout
from ...harness.baselines import fitting as lineup
from ...harness.harness import Harness, Windows
from ...harness.means import mean_of
from ...harness.rollouts import KeptRollouts
from ...models.under_test import ModelUnderTest
from ...numerics.arrays import Array
from .gaps import Gaps
from .measures import LAST_SEEN, ablation, hidden_frames, through_gaps
from .on_episodes import EpisodePermanenceConfig, prepare

_CONTEXTS = (0, 1, 2, 4, 8)

Follower = Callable[[int], Forecast]
"""The state from each gap's start on, when so many steps of the context are kept."""


def run(config: EpisodePermanenceConfig, context: Context) -> Iterator[Record]:
    """Follow the same gaps with the user's model and with the baselines."""
    harness = Harness(config, context)
    course = GapScorer(prepare(config, harness.episodes), harness)
    for subject in lineup.own(harness, config, ["track", "predict", "encode", "__call__"]):
        yield from course.take(subject)
        yield from subject.weights()
    for forecaster in (yield from lineup.ours(harness, config, "hidden_error", LAST_SEEN)):
        yield from course.follow(forecaster.name, partial(course.predicted, forecaster))
    yield from harness.summary()
    yield course.rollouts.artifact()


class GapScorer:
    """A row for each gap: the context, the gap, and the reappearance, which is not shown."""

    def __init__(self, config: EpisodePermanenceConfig, harness: Harness) -> None:
        self._harness, self._context, self._samples = harness, config.context, config.samples
        find = self._recorded if config.hide == "recorded" else self._made
        self._rows, lengths, ended = find(config)
        steps, start = np.arange(config.window), np.full(len(lengths), config.context)
        self._in_gap = (steps >= config.context) & (steps < (start + lengths)[:, None])
        self._gaps = Gaps(
            {"visible": ~self._in_gap},
            harness.units(self._rows[:, 0]),
            start,
            start + lengths,
            ended,
        )
        after = ~self._in_gap & (steps >= config.context)
        self._whole = Windows(
            self._rows, self._rows, after | (self._in_gap & (config.hide == "blank"))
        )
        if config.hide == "occluder":
            self._whole = replace(self._whole, covered=self._in_gap, occluder=config.occluder)
        self._source = f"{harness.source}, hidden as {config.hide}"
        self._true = harness.quantities.values[self._rows]
        self.rollouts = KeptRollouts(harness, self._rows, config.context)

    def take(self, subject: ModelUnderTest) -> Iterator[Result]:
        """Follow the gaps with `track` or `predict`, and with `encode` through a readout."""
        name, harness = subject.name, self._harness
        encoding, readout = Encoding(harness, subject), None
        if subject.offers("track"):
            tracker = Forecaster(harness, subject, self._samples, "track")
            yield from self.follow(name, partial(self._tracked, tracker))
        elif subject.offers("predict"):
            forecaster = Forecaster(harness, subject, self._samples)
            yield from self.follow(name, partial(self.predicted, forecaster))
            for floor, found in forecaster.floors(self._rows[:, self._context :]):
                yield from self._scores(floor, found)
            readout = forecaster.readout if forecaster.predicts == "latent" else None
        if subject.offers("track") or subject.offers("predict"):
            if not subject.offers("encode"):
                return
            harness.context.channels.alike(name := f"{name}/encode", subject.name, samples=None)
        readout = readout or Readout(harness, encoding.of_rows)
        readout.charge(name)
        yield from self.follow(name, partial(self._encoded, encoding, readout))

    def follow(self, method: str, follower: Follower) -> Iterator[Result]:
        """Every measure of one way of following the gaps."""
        harness, forecast = self._harness, follower(self._context)
        yield from self._scores(method, forecast)
        distances = self._distances(forecast)
        # An oracle does not look at the steps that would be taken away.
        oracle = harness.context.channels.budgets[method].oracle
        if "" in distances and not oracle and harness.context.split != "dev":
            usual = distances[""][self._in_gap]
            source = self._source + harness.quantities.without(harness.rows("train"), "")
            for kept in (kept for kept in _CONTEXTS if kept < self._context):
                shorter = self._distances(follower(kept))[""][self._in_gap]
                yield from ablation(kept, shorter, usual, source, method)

    def _scores(self, method: str, forecast: Forecast) -> Iterator[Result]:
        gaps, harness, distances = self._gaps, self._harness, self._distances(forecast)
        ended = np.flatnonzero(gaps.ended)
        lengths = (gaps.end - gaps.start)[ended]
        for condition, distance in distances.items():
            about: dict[str, Any] = {"method": method, "condition": condition}
            source = self._source + harness.quantities.without(harness.rows("train"), condition)
            yield from through_gaps(gaps, distance, source, **about)
            for length in np.unique(lengths):
                yield from mean_of(
                    distance[ended, gaps.end[ended]][lengths == length],
                    metric="reappearance_error",
                    axis="length",
                    level=length,
                    population=f"usable gaps of this length in {source}",
                    **about,
                )
        self.rollouts.add_forecast(method, forecast)
        if forecast.has_coverage:
            inside = forecast.inside_90(self._true[:, self._context :])
            columns = [harness.quantities.columns[name] for name in harness.quantities.scored]
            shares = inside[self._in_gap[:, self._context :]][:, np.concatenate(columns)].mean(
                axis=1
            )
            population = hidden_frames(self._source)
            yield from mean_of(shares, method=method, metric="coverage_90", population=population)

    def predicted(self, forecaster: Forecaster, kept: int) -> Forecast:
        """From the context alone. It keeps its length: the first step kept fills those before."""
        shown = self._shortened(kept)
        places = np.arange(self._context).clip(min=min(self._context - kept, self._context - 1))
        blank = np.full((len(shown), self._context), not kept)
        return forecaster.forecast(Windows(shown.rows[:, places], shown.action_rows[:, :-1], blank))

    def _tracked(self, tracker: Forecaster, kept: int) -> Forecast:
        return tracker.forecast(self._shortened(kept)).from_step(self._context)

    def _encoded(self, encoding: Encoding, readout: Readout, kept: int) -> Forecast:
        shown = self._shortened(kept)
        batches = self._harness.batches(*shown.rows.shape)
        states = [readout(encoding.of(shown[batch])[:, self._context :]) for batch in batches]
        return Forecast(np.concatenate(states), self._harness.quantities.angular)

    def _shortened(self, kept: int) -> Windows:
        """The rows with only the last `kept` steps of their context, and the actions from there."""
        steps, whole = np.arange(self._rows.shape[1]), self._whole
        assert whole.blank is not None
        actions = np.where(steps < self._context - max(kept, 1), -1, whole.action_rows)
        return replace(
            whole, blank=whole.blank | (steps < self._context - kept), action_rows=actions
        )

    def _distances(self, forecast: Forecast) -> dict[str, Array]:
        state = np.concatenate([self._true[:, : self._context], forecast.state], axis=1)
        return self._harness.quantities.distances(state, self._true, self._harness.rows("train"))

    def _made(self, config: EpisodePermanenceConfig) -> tuple[Array, Array, Array]:
        """Test windows, which take the lengths in turn."""
        rows = self._harness.windows("test", config.window, config.context, config.windows)
        return rows, np.resize(config.gaps, len(rows)), np.ones(len(rows), bool)

    def _recorded(self, config: EpisodePermanenceConfig) -> tuple[Array, Array, Array]:
        """A row that would pass its episode's end repeats the last step, which is not scored."""
        harness, context = self._harness, config.context
        visible, room = harness.visible, harness.step_of >= context
        hidden = np.flatnonzero(harness.in_split("test") & ~visible & room)
        starts = hidden[visible[hidden[:, None] - 1 - np.arange(context)].all(axis=1)]
        if not len(starts):
            raise UnsupportedError(
                f"No test episode has a gap after {context} visible steps; "
                "shorten the context, or set hide=blank to make gaps."
            )
        starts = harness.at_most(starts, config.windows, "gaps")
        left = harness.episodes.lengths[harness.episode_of[starts]] - harness.step_of[starts]
        offsets = np.arange(config.window) - context
        rows = starts[:, None] + np.minimum(offsets, left[:, None] - 1)
        back = visible[rows[:, context:]]
        ended = back.any(axis=1)
        return rows, np.where(ended, back.argmax(axis=1), np.minimum(left, max(config.gaps))), ended
