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
from ...harness.harness import Material, Shown
from ...harness.means import mean_of
from ...harness.rollouts import Rollouts
from ...models.subject import Subject
from ...numerics.arrays import Array
from .gaps import Gaps
from .measures import LAST_SEEN, ablation, hidden_frames, through_gaps
from .on_episodes import EpisodePermanenceConfig, prepare

_CONTEXTS = (0, 1, 2, 4, 8)

Follower = Callable[[int], Forecast]
"""The state from each gap's start on, when so many steps of the context are kept."""


def run(config: EpisodePermanenceConfig, context: Context) -> Iterator[Record]:
    """Follow the same gaps with the user's model and with the baselines."""
    material = Material(config, context)
    course = GapScorer(prepare(config, material.episodes), material)
    for subject in lineup.own(material, config, ["track", "predict", "encode", "__call__"]):
        yield from course.take(subject)
        yield from subject.weights()
    for forecaster in (yield from lineup.ours(material, config, "hidden_error", LAST_SEEN)):
        yield from course.follow(forecaster.name, partial(course.predicted, forecaster))
    yield from material.summary()
    yield course.rollouts.artifact()


class GapScorer:
    """A row for each gap: the context, the gap, and the reappearance, which is not shown."""

    def __init__(self, config: EpisodePermanenceConfig, material: Material) -> None:
        self._material, self._context, self._samples = material, config.context, config.samples
        find = self._recorded if config.hide == "recorded" else self._made
        self._rows, lengths, ended = find(config)
        steps, start = np.arange(config.window), np.full(len(lengths), config.context)
        self._in_gap = (steps >= config.context) & (steps < (start + lengths)[:, None])
        self._gaps = Gaps(
            {"visible": ~self._in_gap},
            material.units(self._rows[:, 0]),
            start,
            start + lengths,
            ended,
        )
        after = ~self._in_gap & (steps >= config.context)
        self._whole = Shown(
            self._rows, self._rows, after | (self._in_gap & (config.hide == "blank"))
        )
        if config.hide == "occluder":
            self._whole = replace(self._whole, covered=self._in_gap, occluder=config.occluder)
        self._source = f"{material.source}, hidden as {config.hide}"
        self._true = material.quantities.values[self._rows]
        self.rollouts = Rollouts(material, self._rows, config.context)

    def take(self, subject: Subject) -> Iterator[Result]:
        """Follow the gaps with `track` or `predict`, and with `encode` through a readout."""
        name, material = subject.name, self._material
        encoding, readout = Encoding(material, subject), None
        if subject.offers("track"):
            tracker = Forecaster(material, subject, self._samples, "track")
            yield from self.follow(name, partial(self._tracked, tracker))
        elif subject.offers("predict"):
            forecaster = Forecaster(material, subject, self._samples)
            yield from self.follow(name, partial(self.predicted, forecaster))
            for floor, found in forecaster.floors(self._rows[:, self._context :]):
                yield from self._scores(floor, found)
            readout = forecaster.readout if forecaster.predicts == "latent" else None
        if subject.offers("track") or subject.offers("predict"):
            if not subject.offers("encode"):
                return
            material.context.channels.alike(name := f"{name}/encode", subject.name, samples=None)
        readout = readout or Readout(material, encoding.of_rows)
        readout.charge(name)
        yield from self.follow(name, partial(self._encoded, encoding, readout))

    def follow(self, method: str, follower: Follower) -> Iterator[Result]:
        """Every measure of one way of following the gaps."""
        material, forecast = self._material, follower(self._context)
        yield from self._scores(method, forecast)
        distances = self._distances(forecast)
        # An oracle does not look at the steps that would be taken away.
        oracle = material.context.channels.budgets[method].oracle
        if "" in distances and not oracle and material.context.split != "dev":
            usual = distances[""][self._in_gap]
            source = self._source + material.quantities.without(material.rows("train"), "")
            for kept in (kept for kept in _CONTEXTS if kept < self._context):
                shorter = self._distances(follower(kept))[""][self._in_gap]
                yield from ablation(kept, shorter, usual, source, method)

    def _scores(self, method: str, forecast: Forecast) -> Iterator[Result]:
        gaps, material, distances = self._gaps, self._material, self._distances(forecast)
        ended = np.flatnonzero(gaps.ended)
        lengths = (gaps.end - gaps.start)[ended]
        for condition, distance in distances.items():
            about: dict[str, Any] = {"method": method, "condition": condition}
            source = self._source + material.quantities.without(material.rows("train"), condition)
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
            columns = [material.quantities.columns[name] for name in material.quantities.scored]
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
        return forecaster.forecast(Shown(shown.rows[:, places], shown.action_rows[:, :-1], blank))

    def _tracked(self, tracker: Forecaster, kept: int) -> Forecast:
        return tracker.forecast(self._shortened(kept)).from_step(self._context)

    def _encoded(self, encoding: Encoding, readout: Readout, kept: int) -> Forecast:
        shown = self._shortened(kept)
        batches = self._material.batches(*shown.rows.shape)
        states = [readout(encoding.of(shown[batch])[:, self._context :]) for batch in batches]
        return Forecast(np.concatenate(states), self._material.quantities.angular)

    def _shortened(self, kept: int) -> Shown:
        """The rows with only the last `kept` steps of their context, and the actions from there."""
        steps, whole = np.arange(self._rows.shape[1]), self._whole
        assert whole.blank is not None
        actions = np.where(steps < self._context - max(kept, 1), -1, whole.action_rows)
        return replace(
            whole, blank=whole.blank | (steps < self._context - kept), action_rows=actions
        )

    def _distances(self, forecast: Forecast) -> dict[str, Array]:
        state = np.concatenate([self._true[:, : self._context], forecast.state], axis=1)
        return self._material.quantities.distances(state, self._true, self._material.rows("train"))

    def _made(self, config: EpisodePermanenceConfig) -> tuple[Array, Array, Array]:
        """Test windows, which take the lengths in turn."""
        rows = self._material.windows("test", config.window, config.context, config.windows)
        return rows, np.resize(config.gaps, len(rows)), np.ones(len(rows), bool)

    def _recorded(self, config: EpisodePermanenceConfig) -> tuple[Array, Array, Array]:
        """A row that would pass its episode's end repeats the last step, which is not scored."""
        material, context = self._material, config.context
        visible, room = material.visible, material.step_of >= context
        hidden = np.flatnonzero(material.in_split("test") & ~visible & room)
        starts = hidden[visible[hidden[:, None] - 1 - np.arange(context)].all(axis=1)]
        if not len(starts):
            raise UnsupportedError(
                f"No test episode has a gap after {context} visible steps; "
                "shorten the context, or set hide=blank to make gaps."
            )
        starts = material.at_most(starts, config.windows, "gaps")
        left = material.episodes.lengths[material.episode_of[starts]] - material.step_of[starts]
        offsets = np.arange(config.window) - context
        rows = starts[:, None] + np.minimum(offsets, left[:, None] - 1)
        back = visible[rows[:, context:]]
        ended = back.any(axis=1)
        return rows, np.where(ended, back.argmax(axis=1), np.minimum(left, max(config.gaps))), ended
