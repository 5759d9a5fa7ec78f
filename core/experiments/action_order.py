"""`action-order`: take two actions in both orders, and compare the two futures."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from ..basics.errors import InputError, UnsupportedError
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
from ..harness.replay.trials import Programs, Trials
from ..numerics.arrays import Array
from ..worlds.environments import is_continuous, is_discrete, same_action

QUESTION = "Do learned dynamics hold when known actions come in a new order?"
METRIC = "order_effect_nmse"

Action: TypeAlias = float | tuple[float, ...]


class OrderConfig(PairsConfig):
    """One future has A and then B, and the other B and then A. Both end on recorded actions."""

    a: Action | None = None
    """The action A. Unset: the last choice, or three quarters of the way up each range."""
    b: Action | None = None
    """The action B. Unset: the first choice, or a quarter of the way up each range."""
    hold: int = Field(default=4, ge=1, le=400)
    """Steps for which each is held."""
    after: int = Field(default=4, ge=0, le=200)
    """Further steps. The futures are compared from the end of the second action on."""

    @property
    def window(self) -> int:
        return self.context + 2 * self.hold + self.after


class Reordering(Effects[OrderConfig]):
    """It runs AB and BA from each start, and holds each predicted difference to the true one."""

    metric = METRIC

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        _keep_the_orders_unseen(self.config, trials)

    @classmethod
    def programs(cls, config: OrderConfig, context: Context) -> Programs:
        def both(space: Any, recorded: list[Any]) -> tuple[list[Any], list[Any]]:
            a, b = _action("a", config.a, space), _action("b", config.b, space)
            if same_action(a, b):
                raise InputError(f"The actions a and b must differ, but both are {a}.")
            hold = config.hold * config.frame_skip
            held_a, held_b, rest = [a] * hold, [b] * hold, recorded[2 * hold :]
            return held_a + held_b + rest, held_b + held_a + rest

        return both

    @property
    def judged(self) -> slice:
        return slice(2 * self.config.hold - 1, 2 * self.config.hold + self.config.after)

    def of_differences(self, method: str, predicted: Forecast) -> Iterator[Result]:
        steps = [None, *range(self.judged.start, self.judged.stop)]
        return self.nmse(method, METRIC, predicted, steps)


def _action(key: str, given: Action | None, space: Any) -> Any:
    """A setting as an action of the space, or the usual one if it is unset."""
    if given is None and is_discrete(space):
        given = space.start + (space.n - 1 if key == "a" else 0)
    elif given is None and is_continuous(space) and space.is_bounded():
        given = space.low + (0.75 if key == "a" else 0.25) * (space.high - space.low)
    elif space.shape is None:
        raise UnsupportedError(f"A and B must be arrays, but the action space is {space}.")
    elif given is None:
        raise UnsupportedError(f"Set the actions a and b, since {space} has no usual ones.")
    values = np.asarray(given)
    if values.size in (1, np.prod(space.shape)):
        action = np.resize(values, space.shape).astype(space.dtype)[()]
        if np.allclose(action, np.resize(values, space.shape)) and space.contains(action):
            return action
    raise InputError(f"The action {key} = {given} is not in the action space, {space}.")


def _keep_the_orders_unseen(config: OrderConfig, trials: Trials) -> None:
    """Bar from all training each window that has A next to B.

    Where there are only two actions every change would be that, so there both must be held.
    """
    actions: Any = trials.harness.episodes.actions
    held = config.hold if actions.ndim == 1 and len(np.unique(actions)) == 2 else 1
    first = trials.rows[:, 0, config.context - 1]  # the rows at which AB and BA begin
    is_a, is_b = (
        np.isclose(actions, actions[row]).reshape(len(actions), -1).all(1) for row in first
    )
    letters, order = is_a.astype(int) - is_b, np.repeat([1, -1], held)

    def may_train_on(rows: Array) -> Array:
        if rows.shape[1] <= len(order):
            return np.ones(len(rows), bool)
        stretches = sliding_window_view(letters[rows[:, :-1]], len(order), axis=1)
        return ~(np.abs(stretches @ order) == len(order)).any(axis=1)

    trials.harness.restrict_training(may_train_on, "that does not put A next to B")


METRICS = (
    Metric(
        METRIC,
        "Squared error of the predicted difference between BA and AB; with no condition, over "
        "all quantities in standard deviations",
        "lower",
        "the squared error of predicting no difference",
    ),
    *OF_TRIALS,
)


def _predicts(method: str, run: Evidence) -> Finding:
    """No-change's error in an episode is the size of the true difference there."""
    found = ratio(run, Headline(method, METRIC), Headline(BASELINES[0], METRIC))
    figures = {"NMSE": run.value(method, METRIC)}
    return Finding(found.under(run.config["error_mark"]), figures, {"NMSE": found})


PLOTS = (
    Plot(
        "Does it know that order matters?",
        "seeds",
        METRIC,
        log=True,
        about="A model for which AB and BA end alike scores 1.",
    ),
    Plot("Step by step", "sweep", METRIC, "horizon", log=True, about="Once both actions are over."),
    Plot("Each episode", "units", METRIC, log=True),
    Plot(
        "Predicted and true differences",
        "rollouts",
        artifact=ROLLOUTS,
        about="The future under BA, less that under AB.",
    ),
    Plot("The true difference", "sweep", "true_effect", "horizon"),
)

EXPERIMENT = on_episodes(
    name="action-order",
    question=QUESTION,
    config=OrderConfig,
    page="action-orders",
    scorer=Reordering,
    metrics=METRICS,
    presets=PRESETS,
    worlds=["env"],
    claims=lambda config: [
        claim(m, "predicts the effect of order", _predicts) for m in config.models
    ],
    headlines=lambda config: [
        *(Headline(method, METRIC) for method in config.methods),
        Headline(DATA, "true_effect"),
        Headline(DATA, "trials_ended"),
    ],
    plots=PLOTS,
    on_card=lambda config, model: (Headline(model, METRIC), Headline(BASELINES[2], METRIC)),
)
