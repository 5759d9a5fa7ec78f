"""One run of `intervention` in an environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...basics.errors import UnsupportedError
from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.asking.forecast import Forecast
from ...harness.replay.effects import Effects
from ...harness.replay.trials import replayed
from ...worlds.environments import is_continuous, same_action
from .in_environment import ReplayInterventionConfig

_MOST_DRAWS = 1000


def run(config: ReplayInterventionConfig, context: Context) -> Iterator[Record]:
    """Change one action in each trial, and hold each method's predicted effect to the true one."""
    rng = context.rng("shifts")

    def programs(space: Any, recorded: list[Any]) -> tuple[list[Any], list[Any]]:
        return recorded, [_changed(recorded[0], space, config.shift, rng), *recorded[1:]]

    def score(method: str, predicted: Forecast) -> Iterator[Result]:
        steps = range(config.horizon)
        yield from effects.slope(method, "effect_slope", predicted, steps)
        yield from effects.nmse(method, "effect_nmse", predicted, steps)

    if trials := replayed(config, context, programs):
        effects = Effects(config, trials, judged=slice(-1, None))
        yield from effects.records("effect_nmse", score)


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
