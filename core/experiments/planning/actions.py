"""An environment's actions as rows of numbers, among which a planner searches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...basics.errors import InputError, UnsupportedError
from ...episodes.assembly.assemble import MOST_CHOICES
from ...numerics.arrays import Array
from ...worlds.environments import leaves
from .config import Bound

# Some environments give the largest float in place of infinity.
_ENDLESS = 1e18


@dataclass(frozen=True)
class ActionRange:
    """For each column of an action. A `discrete` one is a whole number from `low` to `high`."""

    low: Array
    high: Array
    discrete: Array

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Actions (*shape, column), uniformly at random."""
        drawn = rng.uniform(self.low, self.high + self.discrete, (*shape, len(self.low)))
        return np.where(self.discrete, np.floor(drawn), drawn)

    def holds(self, actions: Array) -> bool:
        """Whether all these actions (..., column) are in it."""
        inside = (self.low <= actions) & (actions <= self.high)
        return bool(inside.all() and not (actions[..., self.discrete] % 1).any())


class Actions:
    """A row is one action of the model's: `frame_skip` of the environment's, side by side.

    Its columns are in the order of a recorded action, such as the `example`.
    """

    def __init__(
        self, space: Any, example: Any, frame_skip: int, stated: tuple[Bound, Bound] | None
    ) -> None:
        self._space, self._example, self._skip = space, example, frame_skip
        parts = zip(*_bounds(space, example), strict=True)
        low, high, discrete = (np.concatenate(each) for each in parts)
        if stated:
            low, high = _narrowed(low, high, discrete, stated)
        if (np.abs([low, high]) > _ENDLESS).any():
            raise UnsupportedError(
                f"The actions of {space} have no bounds, so a planner has nowhere to search; "
                "set action_range = [LOW, HIGH]."
            )
        if ((high - low)[discrete] >= MOST_CHOICES).any():
            raise UnsupportedError(
                f"An action of {space} is one of over {MOST_CHOICES:,} choices; "
                "narrow them with action_range = [LOW, HIGH]."
            )
        self.range = ActionRange(*(np.tile(each, frame_skip) for each in (low, high, discrete)))

    def idle(self, recorded: Array) -> Array:
        """The middle of each range, or the choice that is commonest in some recorded rows."""
        low, high, rows = self.range.low, self.range.high, recorded.reshape(len(recorded), -1)
        row = (low + high) / 2
        for column in np.flatnonzero(self.range.discrete):
            choices = np.arange(low[column], high[column] + 1)
            row[column] = choices[(rows[:, column, None] == choices).sum(axis=0).argmax()]
        return row

    def as_rows(self, actions: Sequence[Any]) -> Array:
        """The environment's actions as (step, column)."""
        numbers = [each.ravel() for action in actions for _, each in leaves("", action)]
        return np.concatenate([np.empty(0), *numbers]).reshape(-1, len(self.range.low))

    def as_taken(self, rows: Array) -> list[Any]:
        """The inverse of `as_rows`."""
        singles = rows.reshape(len(rows) * self._skip, len(self.range.low) // self._skip)
        return _taken(self._space, self._example, iter(singles.T))


def _bounds(space: Any, example: Any) -> Iterator[tuple[Array, Array, Array]]:
    kind = type(space).__name__
    if isinstance(example, Mapping | tuple):
        for key in example if isinstance(example, Mapping) else range(len(example)):
            yield from _bounds(space[key], example[key])
        return
    if hasattr(space, "low"):
        low, high = space.low, space.high
    elif kind in ("Discrete", "MultiDiscrete"):
        low, high = space.start, space.start + (space.n if kind == "Discrete" else space.nvec) - 1
    elif kind == "MultiBinary":
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise UnsupportedError(f"A planner searches among numbers, but the actions are {space}.")
    low, high = (np.ravel(each).astype(float) for each in (low, high))
    yield low, high, np.full(len(low), space.dtype.kind != "f")


def _narrowed(
    low: Array, high: Array, discrete: Array, stated: tuple[Bound, Bound]
) -> tuple[Array, Array]:
    if any(np.size(each) not in (1, len(low)) for each in stated):
        raise InputError(
            f"Expected each end of action_range to be one number or {len(low)}, but got {stated}."
        )
    least, most = (np.broadcast_to(each, low.shape).astype(float) for each in stated)
    inside = (low <= least) & (least <= most) & (most <= high)
    if not inside.all() or (np.array([least, most])[:, discrete] % 1).any():
        raise InputError(
            f"Expected action_range to be a least and a greatest action from {low} to {high}, "
            f"but got {stated}."
        )
    return least, most


def _taken(space: Any, example: Any, columns: Iterator[Array]) -> list[Any]:
    """Actions of a space, from as many of the columns as it needs."""
    if isinstance(example, Mapping):
        parts = [_taken(space[key], each, columns) for key, each in example.items()]
        return [dict(zip(example, each, strict=True)) for each in zip(*parts, strict=True)]
    if isinstance(example, tuple):
        parts = [_taken(space[at], each, columns) for at, each in enumerate(example)]
        return list(zip(*parts, strict=True))
    own = np.array(list(islice(columns, math.prod(space.shape))), space.dtype)
    return list(np.ascontiguousarray(own.T).reshape(-1, *space.shape))
