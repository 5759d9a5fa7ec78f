"""`intervention`: change one action, and compare the two futures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from ..basics.errors import UnsupportedError
from ..contract.claims import Evidence, Finding
from ..contract.experiment import Context, Headline
from ..contract.intervals import ratio
from ..contract.plots import Plot
from ..contract.records import Metric, Result
from ..harness.asking.forecast import Forecast
from ..harness.config import BASELINES, DATA, ROLLOUTS
from ..harness.declaring import on_episodes
from ..harness.replay.config import OF_TRIALS, PRESETS, PairsConfig, claim
from ..harness.replay.effects import Effects
from ..harness.replay.trials import Programs
from ..numerics.paired import both
from ..worlds.environments import is_continuous, same_action

QUESTION = "Does a model predict the effect of an action, or only its correlate?"
_MOST_DRAWS = 1000


class InterventionConfig(PairsConfig):
    """One future has the recorded actions. In the other, the first of them is changed."""

    horizon: int = Field(default=8, ge=1, le=1000)
    """Steps for which the effect is followed."""
    shift: float = Field(default=0.25, gt=0, le=0.5)
    """How far each number of the action is moved, up or down, as a fraction of its range.
    An action that is not continuous is swapped for another."""
    slope_mark: float = 0.1
    """A model predicts interventions when, at the last step, its slope is within this of 1 and
    its error is under `error_mark`."""

    @property
    def window(self) -> int:
        return self.context + self.horizon


class Intervening(Effects[InterventionConfig]):
    """It changes one action in each trial, and holds each predicted effect to the true one."""

    metric, judged = "effect_nmse", slice(-1, None)

    @classmethod
    def programs(cls, config: InterventionConfig, context: Context) -> Programs:
        rng, skip = context.rng("shifts"), config.frame_skip
        return lambda space, recorded: (
            recorded,
            [*(_changed(e, space, config.shift, rng) for e in recorded[:skip]), *recorded[skip:]],
        )

    def of_differences(self, method: str, predicted: Forecast) -> Iterator[Result]:
        steps = range(self.config.horizon)
        yield from self.slope(method, "effect_slope", predicted, steps)
        yield from self.nmse(method, self.metric, predicted, steps)


def _changed(action: Any, space: Any, shift: float, rng: np.random.Generator) -> Any:
    """Another action of the same space. A number that has no bounds is taken to range over 2."""
    if is_continuous(space):
        span = space.high.astype(float) - space.low
        move = shift * np.where(np.isfinite(span), span, 2) * rng.choice([-1, 1], space.shape)
        inside = (space.low <= action + move) & (action + move <= space.high)
        return (action + np.where(inside, move, -move)).astype(space.dtype)
    space.seed(int(rng.integers(2**31)))
    for _ in range(_MOST_DRAWS):
        if not same_action(other := space.sample(), action):
            return other
    raise UnsupportedError(f"The action space {space} has no other action to try.")


METRICS = (
    Metric(
        "effect_slope",
        "The predicted effect regressed on the true one, so that 1 is right; with no condition, "
        "over all quantities in standard deviations",
    ),
    Metric(
        "effect_nmse",
        "Squared error of the predicted effect",
        "lower",
        "the squared error of predicting no effect",
    ),
    *OF_TRIALS,
)


def _predicts(method: str, run: Evidence) -> Finding:
    """No-change's error in an episode is the size of the true effect there."""
    last, mark = run.config["horizon"], run.config["slope_mark"]
    places = {"slope": _at(method, "effect_slope", last), "NMSE": _at(method, "effect_nmse", last)}
    size = _at(BASELINES[0], "effect_nmse", last)
    found = {name: ratio(run, place, size) for name, place in places.items()}
    small = found["NMSE"].under(run.config["error_mark"])
    figures = {name: run.value(**vars(place)) for name, place in places.items()}
    return Finding(both(found["slope"].between(1 - mark, 1 + mark), small), figures, found)


def _at(method: str, metric: str, level: int) -> Headline:
    return Headline(method, metric, axis="horizon", level=level)


def _headlines(config: InterventionConfig) -> list[Headline]:
    return [
        *(
            _at(method, metric, level)
            for metric in ("effect_slope", "effect_nmse")
            for level in sorted({1, config.horizon})
            for method in config.methods
        ),
        Headline(DATA, "true_effect"),
        Headline(DATA, "trials_ended"),
    ]


def _plots(config: InterventionConfig) -> list[Plot]:
    along = partial(Plot, kind="sweep", axis="horizon")
    return [
        along(
            "The size of the predicted effect",
            metric="effect_slope",
            reference=(1, "as it is"),
            about="At 0 a model ignores the action, and at 2 it doubles its effect.",
        ),
        along("Its error", metric="effect_nmse", log=True, about="Predicting no effect scores 1."),
        Plot("Each episode", "units", "effect_nmse", "horizon", config.horizon, log=True),
        Plot(
            "Predicted and true effects",
            "rollouts",
            artifact=ROLLOUTS,
            about="The future with the changed action, less that with the recorded one.",
        ),
        along("The true effect", metric="true_effect"),
    ]


EXPERIMENT = on_episodes(
    name="intervention",
    question=QUESTION,
    config=InterventionConfig,
    scorer=Intervening,
    metrics=METRICS,
    presets=PRESETS,
    worlds=["env"],
    claims=lambda config: [claim(m, "predicts interventions", _predicts) for m in config.models],
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (
        _at(model, "effect_nmse", config.horizon),
        _at(BASELINES[2], "effect_nmse", config.horizon),
    ),
)
