"""The cross-entropy method, for many trials at once."""

from collections.abc import Callable

import numpy as np

from ...numerics.arrays import Array
from .actions import ActionRange

Cost = Callable[[Array], Array]
"""From candidates (trial, candidate, step, column) to their costs (trial, candidate)."""
Planner = Callable[[Cost, Array, ActionRange, np.random.Generator], Array]
"""From a cost and a first guess (trial, step, column) to a plan of that shape."""

# This share of each choice's chance stays even, so that one unlucky round rules nothing out.
_KEPT_EVEN = 0.1


def cross_entropy(
    cost: Cost,
    guess: Array,
    actions: ActionRange,
    rng: np.random.Generator,
    *,
    candidates: int,
    elites: int,
    rounds: int,
) -> Array:
    """Each round draws candidates, and fits the next round's distribution to the best of them.

    Real numbers are Gaussian, at first around the guess and with a quarter of their range as the
    spread. Choices are categorical, and at first even. The plan is the elites' mean or, since
    choices have none, the best candidate if any column is one. The guess is among the first
    candidates, and each round's plan among the next. What is drawn from `rng` does not depend on
    the costs, so every model meets the same noise.
    """
    trials, (steps, columns) = np.arange(len(guess))[:, None], guess.shape[1:]
    size = (len(guess), candidates, steps)
    plan = mean = guess
    spread = np.broadcast_to((actions.high - actions.low) / 4, guess.shape)
    choices = {
        at: np.arange(actions.low[at], actions.high[at] + 1)
        for at in np.flatnonzero(actions.discrete)
    }
    chances = {at: np.full((1, steps, len(each)), 1 / len(each)) for at, each in choices.items()}
    for _ in range(rounds):
        drawn = rng.standard_normal((*size, columns), np.float32) * spread[:, None]
        drawn += mean[:, None]
        drawn.clip(actions.low, actions.high, out=drawn)
        for at, each in choices.items():
            ends = chances[at].cumsum(axis=-1)[:, None, :, :-1]
            drawn[..., at] = each[(rng.random((*size, 1)) >= ends).sum(axis=-1)]
        drawn[:, 0] = plan

        best = drawn[trials, cost(drawn).argsort(axis=1, kind="stable")[:, :elites]]
        mean, spread = best.mean(axis=1).clip(actions.low, actions.high), best.std(axis=1)
        for at, each in choices.items():
            shares = (best[..., at, None] == each).mean(axis=1)
            chances[at] = (1 - _KEPT_EVEN) * shares + _KEPT_EVEN / len(each)
        plan = best[:, 0] if choices else mean
    return plan
