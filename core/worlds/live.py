"""Steps as an environment shows them, read in the way that its recordings are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..episodes.assembly.casting import Casting, Place
from ..episodes.assembly.taking import columns_of
from ..episodes.episode_set import EpisodeSet
from ..episodes.frames import Clip, frame_shape
from ..episodes.roles import Recording
from ..numerics.arrays import Array
from .collecting import as_found
from .environments import Simulator, Step


class Reading:
    """An `example` tells which columns are the sensors and the state. Nothing is refused."""

    def __init__(self, simulator: Simulator, example: Recording) -> None:
        self._casting = Casting(as_found(simulator, [example]))
        self._of_state = [place for each in self._casting.state.values() for place in each]
        self._streams_of_state = list(dict(self._of_state))

    def states(self, steps: Sequence[Step]) -> Array:
        """The quantities side by side: (step, column)."""
        return _columns(steps, self._of_state)

    def frames(self, camera: str, steps: Sequence[Step]) -> Array:
        """What a camera showed."""
        frames = np.stack([each.streams[self._casting.cameras[camera]] for each in steps])
        return frames.reshape(-1, *frame_shape(frames.shape[1:]))

    def state_only(self, step: Step) -> Step:
        """What `states` needs of a step, which is small enough to keep."""
        return Step(None, {name: step.streams[name] for name in self._streams_of_state})

    def episodes(self, parts: Sequence[Sequence[Step]], like: EpisodeSet) -> EpisodeSet:
        """Each part as an episode, with the sensors and quantities of `like`, and no actions."""
        steps, casting = [step for part in parts for step in part], self._casting
        state = {name: _columns(steps, places) for name, places in casting.state.items()}
        return replace(
            like,
            ids=[str(index) for index in range(len(parts))],
            lengths=np.array([len(part) for part in parts]),
            vectors={name: _columns(steps, places) for name, places in casting.vectors.items()},
            cameras={
                n: [Clip.of_array(self.frames(n, each)) for each in parts] for n in like.cameras
            },
            state={name: state[name].reshape(-1, *e.shape[1:]) for name, e in like.state.items()},
            actions=None,
            visible=np.array([each.streams.get("visible", True) for each in steps], bool),
        )


def _columns(steps: Sequence[Step], places: list[Place]) -> Array:
    streams: Any = {name: np.stack([each.streams[name] for each in steps]) for name in dict(places)}
    return columns_of(Recording("", "", streams), places)
