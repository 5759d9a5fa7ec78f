"""`sensor-consistency` on episodes: how far a method's branches agree about the same context."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from pydantic import Field

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Headline
from ...contract.intervals import ratio
from ...contract.plots import Plot
from ...contract.records import Record, Result
from ...harness.asking.forecaster import Forecaster
from ...harness.branches.branch import Branch, Shuffled
from ...harness.branches.config import LINEAR, POPULATION, SHUFFLED, BranchesConfig, branches_in
from ...harness.branches.declaring import at_the_end, on_branches, plots_of_accuracy
from ...harness.branches.scorer import BranchScorer, Estimate
from ...harness.episode_splits import Windows
from ...harness.harness import Harness
from ...numerics.arrays import Array
from ...numerics.paired import Interval, both
from . import claims, experiment, measures
from .measures import Agreement

# Each is compared with every other, so the work grows with the square of this.
_MOST_EPISODES = 256


class ConsistencyConfig(BranchesConfig):
    """With `pixels`, an environment's frames are a sensor beside its observation."""

    resamples: int = Field(default=2000, ge=100, le=100_000)
    """Draws for the permutation test and the bootstrap."""


class Agreeing(BranchScorer[ConsistencyConfig]):
    """A round has a context from each test episode, and one dev window's actions for them all.

    An episode's own actions would tell both branches about its state, before the context ends and,
    under a policy, after it. Two sensors that show nothing would then seem to agree.
    """

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._names = harness.at_most(np.unique(self.units), _MOST_EPISODES, "entities")
        self._population = f"contexts of {harness.source}{harness.without('')}"
        self._answers: dict[str, Estimate] = {}
        """By method, (round, episode, horizon, column)."""

    def controls(self) -> dict[str, Branch]:
        return {SHUFFLED: Shuffled(self.harness, self.harness.sensors.names[-1:])}

    def score(self, method: Forecaster) -> Iterator[Record]:
        if method.name != SHUFFLED:
            yield from super().score(method)
        places = np.arange(len(self._rounds)).reshape(-1, len(self._names))
        self._answers[method.name] = Estimate.of(method.forecast(self._rounds))[places]

    def joined(self, name: str) -> list[Record]:
        parts = [branch.named(name) for branch in self.branches]
        self.charge(name, parts)
        with np.errstate(all="ignore"):
            return [
                *self._agreement(name, parts),
                *(self._control(parts) if name == LINEAR else ()),
            ]

    @cached_property
    def _rounds(self) -> Windows:
        """One round after another. An episode with few windows gives them again."""
        rng, size = self.harness.rng("rounds"), len(self._names)
        count = len(self.windows) // size
        own = (rng.permutation(np.flatnonzero(self.units == name)) for name in self._names)
        contexts = np.stack([np.resize(each, count) for each in own], axis=1).ravel()
        queries = self.harness.to_predict("dev").action_rows
        chosen = np.resize(rng.permutation(len(queries)), count).repeat(size)
        return Windows(self.windows.rows[contexts], queries[chosen])

    def _agreement(self, name: str, parts: Sequence[str]) -> Iterator[Result]:
        pairs = {
            " and ".join(part.removeprefix(f"{name}/") for part in pair): self._matrices(*pair)
            for pair in itertools.combinations(parts, 2)
        }
        if len(pairs) > 1:
            for condition, each in pairs.items():
                yield from self._gaps(name, each, condition)
        matrices, usual = np.mean([*pairs.values()], axis=0), self._answers[POPULATION]
        to_usual = [self._distance(self._answers[part], usual) for part in parts]
        distances = {
            "same": np.transpose([Agreement.among(each).same for each in matrices]),
            "wrong": np.transpose([Agreement.among(each).wrong for each in matrices]),
            "population": np.mean(to_usual, axis=(0, 1)),
        }
        for to, each in distances.items():
            about = {"method": name, "metric": f"{to}_distance", "population": self._population}
            yield from self.by_horizon(each, self._names, **about)
        for step, matrix in enumerate(matrices, 1):
            figures = measures.figures(matrix, self.config.resamples, self.harness.rng("gap"))
            yield from (self._result(name, *each, step) for each in figures.items())
            yield from self._within_groups(name, matrix, step)

    def _control(self, parts: Sequence[str]) -> Iterator[Result]:
        """The last sensor's shuffled branch against each of the others."""
        self.charge(SHUFFLED, [*parts[:-1], SHUFFLED])
        matrices = [self._matrices(part, SHUFFLED) for part in parts[:-1]]
        return self._gaps(SHUFFLED, np.mean(matrices, axis=0))

    def _gaps(self, name: str, matrices: Array, condition: str = "") -> Iterator[Result]:
        for step, matrix in enumerate(matrices, 1):
            yield self._result(name, "gap", Agreement.among(matrix).gap, step, condition=condition)

    def _within_groups(self, name: str, matrix: Array, step: int) -> Iterator[Result]:
        if not (episodes := self.harness.episodes).groups:
            return
        group_of = dict(zip(episodes.ids, episodes.groups, strict=True))
        groups = np.array([group_of[each] for each in self._names])
        found = Agreement.within_groups(matrix, groups, np.ones(len(groups), bool))
        rng, population = self.harness.rng("within groups"), f"{self._population}, within groups"
        for each in measures.within_groups(found, groups, self.config.resamples, rng).items():
            yield self._result(name, *each, step, n=len(found.subjects), population=population)

    def _matrices(self, first: str, second: str) -> Array:
        """[step, i, j] is from the first's prediction for episode i to the second's for j."""
        a, b = self._answers[first], self._answers[second]
        rows = [self._distance(a[:, i, None], b).mean(axis=0) for i in range(len(self._names))]
        return np.maximum(rows, 0).transpose(2, 0, 1)

    def _distance(self, first: Estimate, second: Estimate) -> Array:
        """The mean over the quantities, each in its variance over the training steps."""
        squares, spreads = self.squared(first, second), self.harness.spreads
        return np.mean([squares[name] / each**2 for name, each in spreads.items()], axis=0)

    def _result(self, method: str, metric: str, value: float, step: int, **own: Any) -> Result:
        fields: dict[str, Any] = {"n": len(self._names), "population": self._population} | own
        return Result(
            method=method, metric=metric, value=value, axis="horizon", level=step, **fields
        )


def _same_beats_population(gap: Headline, run: Evidence) -> Finding:
    same, usual = (replace(gap, metric=f"{to}_distance") for to in ("same", "population"))
    found = {"ratio": ratio(run, same, usual)}
    return _beyond_chance(claims.same_beats_population(gap, run), found)


def _branches_beat_population(gap: Headline, run: Evidence) -> Finding:
    usual = replace(gap, method=POPULATION, metric="nmmse")
    errors = [replace(usual, method=each) for each in branches_in(run, gap.method)]
    found = {f"NMMSE of {each.method}": ratio(run, each, usual) for each in errors}
    return _beyond_chance(claims.all_beat_population(errors, run), found)


def _beyond_chance(finding: Finding, ratios: Mapping[str, Interval]) -> Finding:
    """As in every test on episodes, it is settled only by intervals that lie to one side of 1."""
    return Finding(both(*(each.under(1) for each in ratios.values())), finding.figures, ratios)


def _has_groups(gap: Headline, run: Evidence) -> bool:
    return run.has(**vars(replace(gap, metric="within_group_gap")))


def _claims(config: ConsistencyConfig) -> Iterator[Claim]:
    tests = {
        "the sensors agree more on the same episode than on a wrong one": claims.same_beats_wrong,
        "they are closer to each other than to the population": _same_beats_population,
        "every branch predicts better than the population": _branches_beat_population,
    }
    for method in config.methods:
        gap = at_the_end(config, method, "gap")
        yield from (Claim(f"With {method}, {e}", partial(test, gap)) for e, test in tests.items())
        yield Claim(
            f"With {method}, the gap survives within groups",
            partial(claims.gap_survives_within_groups, gap),
            applies=partial(_has_groups, gap),
        )


def _headlines(config: ConsistencyConfig) -> list[Headline]:
    at = partial(at_the_end, config)
    return [
        *(at(method, "gap") for method in (*config.methods, SHUFFLED)),
        *(at(m, metric) for metric in ("gap_p_value", "within_group_gap") for m in config.methods),
        *(at(each, "nmmse") for method in config.methods for each in config.branches_of(method)),
    ]


def _plots(config: ConsistencyConfig) -> list[Plot]:
    each = partial(Plot, kind="units", axis="horizon", level=config.horizon, log=True)
    return [
        Plot(
            "Do the sensors agree?",
            "sweep",
            "gap",
            "horizon",
            log=True,
            reference=(1, "unrelated"),
            about="The distance between two branches' predictions from different episodes' "
            "contexts, ÷ that from the same one. The actions are the same throughout.",
        ),
        each("Each episode against itself", metric="same_distance"),
        each("Each episode against the others", metric="wrong_distance"),
        *plots_of_accuracy(config),
    ]


_METRICS = {each.name: each for each in experiment.METRICS}
_DISTANCES = [name for name in _METRICS if name.endswith("_distance")]
_VARIANCE = "variance of each quantity over the training steps"

EXPERIMENT = on_branches(
    name=experiment.EXPERIMENT.name,
    question=experiment.EXPERIMENT.question,
    page=experiment.EXPERIMENT.page,
    config=ConsistencyConfig,
    scorer=Agreeing,
    metrics=[
        *(each for name, each in _METRICS.items() if "gap" in name),
        *(replace(_METRICS[name], denominator=_VARIANCE) for name in _DISTANCES),
        *(_METRICS[name] for name in ("median_ratio", "wins", "nmmse")),
    ],
    claims=lambda config: list(_claims(config)),
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (
        at_the_end(config, model, "gap"),
        at_the_end(config, LINEAR, "gap"),
    ),
)
