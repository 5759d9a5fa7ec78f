"""One run of `action-order` in an environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...basics.errors import InputError, UnsupportedError
from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.asking.forecast import Forecast
from ...harness.replay.effects import Effects
from ...harness.replay.trials import Trials, replayed
from ...numerics.arrays import Array
from ...worlds.environments import is_continuous, is_discrete, same_action
from .in_environment import METRIC, Action, ReplayOrderConfig


def run(config: ReplayOrderConfig, context: Context) -> Iterator[Record]:
    """Run AB and BA from each start, and hold each predicted difference to the true one."""
    both = 2 * config.hold

    def programs(space: Any, recorded: list[Any]) -> tuple[list[Any], list[Any]]:
        a, b = _action("a", config.a, space), _action("b", config.b, space)
        if same_action(a, b):
            raise InputError(f"The actions a and b must differ, but both are {a}.")
        held_a, held_b = [a] * config.hold, [b] * config.hold
        return held_a + held_b + recorded[both:], held_b + held_a + recorded[both:]

    def score(method: str, predicted: Forecast) -> Iterator[Result]:
        steps = [None, *range(both - 1, both + config.after)]
        yield from effects.nmse(method, METRIC, predicted, steps)

    if trials := replayed(config, context, programs):
        _keep_the_orders_unseen(config, trials)
        effects = Effects(config, trials, judged=slice(both - 1, None))
        yield from effects.records(METRIC, score)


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


def _keep_the_orders_unseen(config: ReplayOrderConfig, trials: Trials) -> None:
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
