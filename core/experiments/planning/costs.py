"""What a planner minimises: the distance from a goal in a model's own terms, or minus a reward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.blame import blamed
from ...contract.plots import GOAL
from ...harness.asking.forecaster import LATENT, OBSERVATIONS, Forecaster
from ...harness.episode_splits import Windows
from ...harness.harness import STATE, Harness
from ...models.answers import checked
from ...numerics.arrays import Array
from .imagining import Imagined, Measure

GOAL_STATE = "goal_state"
_FRAMES_FOR_THE_SPREAD = 32


@np.errstate(all="ignore")
def squared_distance(harness: Harness, states: Array, goals: Array) -> Array:
    """The mean over the scored quantities, in standard deviations of the training steps."""
    squares = harness.quantities.squared(states, goals)
    return np.mean([squares[name] / each**2 for name, each in harness.spreads.items()], axis=0)


def to_goals(method: Forecaster, rows: Array) -> Measure:
    """For the trials whose recordings are `rows` (trial, step). The budget says what is read.

    Only a model that predicts the state is measured against the goal's true state.
    """
    harness, goals, sensors = method.harness, rows[:, -1], method.harness.sensors
    shown = sensors.show_the_state and not harness.traits.read_state
    true = method.predicts == STATE and not shown
    harness.context.channels.grant(method.name, reads=[GOAL_STATE if true else GOAL])
    if method.predicts == LATENT:
        return _to_latents(method, rows[:, -harness.config.context :])
    if method.predicts == OBSERVATIONS and not shown:
        return _to_observations(harness, goals)
    if true:
        return to_states(harness, harness.quantities.values[goals])
    return to_states(harness, sensors.state_in({n: e[goals] for n, e in sensors.vectors.items()}))


def to_states(harness: Harness, goals: Array) -> Measure:
    """The distance of a future's end from its trial's state."""
    return lambda future: squared_distance(harness, future.end(), goals[future.trials])


def _to_latents(method: Forecaster, rows: Array) -> Measure:
    """A goal is encoded as the last step of a context, since one step may not show a speed."""
    encoding, steps = method.encoding, rows.shape[1]
    assert encoding
    batches = method.harness.batches(len(rows), steps, encoding.most(steps))
    goals = np.concatenate([encoding.of(Windows(rows[b], rows[b]))[:, -1] for b in batches])
    return lambda future: ((future.values[LATENT][:, -1] - goals[future.trials]) ** 2).mean(axis=1)


def _to_observations(harness: Harness, rows: Array) -> Measure:
    """Each sensor counts alike, and so does each column of a vector that ever moves."""
    sensors, train = harness.sensors, harness.rows("train")
    goals = {name: sensors.read(name, rows) for name in sensors.names}
    apart: dict[str, Callable[[Array, Array], Array]] = dict.fromkeys(sensors.cameras, np.subtract)
    variances: dict[str, Any] = {}
    for name in sensors.cameras:
        frames = sensors.read(name, train[:: max(len(train) // _FRAMES_FOR_THE_SPREAD, 1)])
        variances[name] = np.full(frames[0].size, frames.var(axis=0).mean())
    for name, meanings in ((name, sensors.meanings[name]) for name in sensors.vectors):
        seen, apart[name] = sensors.read(name, train).astype(float), meanings.difference
        moves = np.ptp(seen, axis=0) > 0
        variances[name] = moves * (meanings.difference(seen, meanings.mean(seen)) ** 2).mean(axis=0)
    weights = {
        name: np.divide(1, each * np.count_nonzero(each), np.zeros_like(each), where=each > 0)
        for name, each in variances.items()
    }

    def of_sensor(name: str, future: Imagined) -> Array:
        errors = apart[name](future.values[name][:, -1], goals[name][future.trials])
        return errors.reshape(len(errors), -1) ** 2 @ weights[name]

    return lambda future: np.mean([of_sensor(name, future) for name in sensors.names], axis=0)


def for_reward(harness: Harness, reward: Callable[[Any, Array], Any]) -> Measure:
    """Minus the sum of the user's reward over a future. One that diverges has no sum."""

    def cost(future: Imagined) -> Array:
        states = future.states()
        finite: Any = np.isfinite(states).all(axis=(1, 2))
        flat, actions = (
            each.reshape(-1, *each.shape[2:])
            for each in (np.where(finite[:, None, None], states, 0), future.actions)
        )
        with blamed("The function under reward"):
            given = reward(harness.quantities.named(flat), actions.copy())
        rewards = checked("the function under reward", given, (len(flat),))
        return np.where(finite, -rewards.reshape(len(states), -1).sum(axis=1), np.nan)

    return cost
