"""A Gymnasium environment: how a config names it, and what is read from it at each step."""

import copy
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ..basics.blame import blamed
from ..basics.errors import InputError
from ..episodes.frames import fitted
from ..episodes.roles import ColumnKinds
from ..numerics.arrays import Array
from ..settings.user_code import UserCode
from .traits import Traits

_FACTORY = re.compile(r"[\w.]+:[\w.]+")


class Environment(ColumnKinds):
    """`env = "Pendulum-v1"` is short for `env.id`, and `"module:function"` for `env.factory`."""

    id: str | None = None
    """Its name in Gymnasium."""
    factory: UserCode | None = None
    """Instead, a function of yours that makes it."""
    registered_by: UserCode | None = None
    """Something in the module that registers the id. `env = "module:Name-v0"` sets this."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for making it."""
    state: UserCode | None = None
    """A function from the environment to a dict of quantities. Unset: the vector observation."""
    policy: UserCode | None = None
    """A function from an observation to an action. Unset: actions are drawn at random."""
    episodes: int = Field(default=50, ge=1, le=100_000)
    """Episodes to record."""
    steps: int = Field(default=100, ge=1, le=100_000)
    """Actions in each, unless it ends sooner."""
    size: int = Field(default=64, ge=4, le=2048)
    """Rendered frames are shrunk until their longer side has this many pixels."""

    @classmethod
    def as_written(cls, value: Any, folder: Path) -> Any:
        if isinstance(value, str):
            module, _, name = value.rpartition(":")
            registered = {"registered_by": f"{module}:__name__"} if module else {}
            value = {"factory": value} if _FACTORY.fullmatch(value) else {"id": name} | registered
        return super().as_written(value, folder)

    @model_validator(mode="after")
    def _named_once(self) -> Self:
        if (self.id is None) == (self.factory is None):
            raise ValueError("Name the environment once: by env.id, or by env.factory.")
        if self.id and ":" in self.id:  # Gymnasium would import it, whatever a worker allows
            raise ValueError(f"Write env = {self.id!r}, since env.id may not name a module.")
        return self

    @property
    def name(self) -> str:
        """What results call it."""
        return self.factory.title if self.factory else str(self.id)


@dataclass(frozen=True)
class Step:
    """What the environment showed at one step. `streams` has its arrays by name."""

    observation: Any
    streams: dict[str, Array]
    ended: bool = False
    reward: Any = 0


class Simulator:
    """An open environment. Its streams are 'observations', 'pixels', 'visible' and 'state/NAME'."""

    def __init__(self, config: Environment, pixels: bool, objects: Mapping[str, Any]) -> None:
        self.config, self.pixels = config, pixels
        arguments = config.args | ({"render_mode": "rgb_array"} if pixels else {})
        if pixels:  # or pygame would look for a screen and a sound card
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        with blamed(f"Making {config.name}"):
            if config.registered_by:
                config.registered_by.load()
            if config.factory:
                self.env = config.factory.load(objects)(**config.args)
            else:
                self.env = _make(str(config.id), arguments)
            self.action_space = self.env.action_space
            traits = getattr(getattr(self.env, "unwrapped", self.env), "traits", None)
            # Its baselines and its way to the state are for its own state and observations.
            own = traits if isinstance(traits, Traits) and not config.state else Traits()
            self.traits = Traits(state=own.state) if pixels else own
            self._state = (
                partial(config.state.load(objects), self.env) if config.state else own.state
            )

    @property
    def step_s(self) -> float | None:
        """The length of a step, where the environment has one of the usual names for it."""
        inner = getattr(self.env, "unwrapped", self.env)
        found = (getattr(inner, name, None) for name in ("dt", "tau"))
        return next((float(s) for s in found if isinstance(s, float) and s > 0), None)

    def reset(self, seed: int, actions: Sequence[Any] = (), *, frame: bool = True) -> Step:
        """Begin an episode, and take some actions without looking at what they do."""
        with blamed(f"Resetting {self.config.name}"):
            observation, info = self.env.reset(seed=seed)
        with blamed(f"Stepping {self.config.name}"):
            for action in actions:
                observation, *_, info = self.env.step(_copied(action))
        return Step(observation, self._streams(observation, info, frame))

    def step(self, action: Any, *, frame: bool = True) -> Step:
        """Take an action. Without `frame` nothing is rendered, which is often most of the work."""
        with blamed(f"Stepping {self.config.name}"):
            observation, reward, terminated, truncated, info = self.env.step(_copied(action))
        streams = self._streams(observation, info, frame)
        return Step(observation, streams, bool(terminated or truncated), reward)

    def _streams(self, observation: Any, info: Any, frame: bool) -> dict[str, Array]:
        # Text, such as a mission, is no sensor.
        streams = {n: e for n, e in leaves("observations", observation) if e.dtype.kind in "fiub"}
        if isinstance(info, Mapping) and isinstance(info.get("visible"), bool | np.bool_):
            streams["visible"] = np.array(info["visible"])
        if self._state:
            with blamed("The function under env.state"):
                state = self._state()
            streams |= leaves("state", state)
        if self.pixels and frame:
            with blamed(f"Rendering {self.config.name}"):
                picture = self.env.render()
            if not isinstance(picture, np.ndarray):
                raise InputError(
                    f"{self.config.name} rendered no frame; make it with render_mode='rgb_array'."
                )
            streams["pixels"] = fitted(picture, self.config.size)
        return streams


def _copied(action: Any) -> Any:
    """An environment may write to its action. `deepcopy` takes a fifth of a simple one's step."""
    return action.copy() if isinstance(action, np.ndarray | np.generic) else copy.deepcopy(action)


def _make(name: str, arguments: Mapping[str, Any]) -> Any:
    """Gymnasium is imported only now, since reading a config must stay quick."""
    import gymnasium

    from .point_mass import environment  # noqa: F401  (it registers itself)

    return gymnasium.make(name, **arguments)


@contextmanager
def opened(config: Environment, pixels: bool, objects: Mapping[str, Any]) -> Iterator[Simulator]:
    """A simulator, which is closed afterwards."""
    simulator = Simulator(config, pixels, objects)
    try:
        yield simulator
    finally:
        getattr(simulator.env, "close", lambda: None)()


def is_discrete(space: Any) -> bool:
    """Whether an action is one of several choices."""
    return type(space).__name__ == "Discrete"


def choices_in(name: str, space: Any) -> Iterator[str]:
    """Which of the `leaves` of a space's values are choices."""
    if type(space).__name__ in ("Discrete", "MultiDiscrete"):
        yield name
    inner = getattr(space, "spaces", ())
    for key, each in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
        yield from choices_in(f"{name}/{key}", each)


def is_continuous(space: Any) -> bool:
    """Whether an action is an array of real numbers between bounds."""
    return hasattr(space, "low") and space.dtype.kind == "f"


def same_action(first: Any, second: Any) -> bool:
    """Whether two actions of one space are equal."""
    pairs = zip(leaves("", first), leaves("", second), strict=True)
    return all(np.array_equal(a, b) for (_, a), (_, b) in pairs)


def leaves(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Copies of the arrays in a value of a Dict or Tuple space, as 'name/key'."""
    if not isinstance(value, Mapping | tuple):
        yield name, np.array(value)
        return
    for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(f"{name}/{key}", each)
