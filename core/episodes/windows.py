"""Stretches of episodes for a user's own training loop."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ..basics.errors import InputError
from ..basics.values import natural
from ..numerics.arrays import Array
from .frames import Frames

if TYPE_CHECKING:
    from .episode_set import EpisodeSet


class TrainingWindows:
    """Every stretch of `steps` steps within an episode. A `torch.utils.data.DataLoader` takes it.

    A window is a dict of arrays (step, ...), under the names that a model's `predict` gets, and
    `state`. `actions` has one step fewer. Real numbers are float32, and frames uint8. An array of
    indices gives a batch. `frame_skip` skips steps as the tests' setting of that name does.
    """

    def __init__(self, episodes: "EpisodeSet", steps: int, frame_skip: int) -> None:
        self._episodes, self._steps = episodes, natural("number of steps", steps)
        self._skip = natural("frame_skip", frame_skip)
        if not self._skip:
            raise InputError("The frame_skip must be at least 1.")
        self._starts = np.flatnonzero(episodes.steps_left > (self._steps - 1) * self._skip)
        if not (self._steps and len(self._starts)):
            raise InputError(
                f"Expected windows of 1 to {-(-episodes.lengths.max() // self._skip):,} steps, as "
                f"the longest episode of {episodes.name!r} has, but got {steps}."
            )
        self._open: tuple[int, dict[str, Frames]] = (0, {})

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> dict[str, Array]:
        episodes = self._episodes
        starts = self._starts[index if isinstance(index, slice) else np.asarray(index)]
        rows = starts[..., None] + self._skip * np.arange(self._steps)
        visible = np.ones(rows.shape, bool) if episodes.visible is None else episodes.visible[rows]
        found = {name: frames[rows] for name, frames in self._cameras().items()}
        found |= {name: v[rows] * visible[..., None] for name, v in episodes.vectors.items()}
        if len(episodes.sensors) == 1:
            found["observations"] = found[episodes.sensors[0]]
        if episodes.state:
            parts = [each[rows].reshape(*rows.shape, -1) for each in episodes.state.values()]
            found["state"] = np.concatenate(parts, axis=-1)
        actions, leading = episodes.actions, rows[..., :-1]
        if actions is None:
            found["actions"] = np.zeros((*leading.shape, 0))
        else:
            skips = self._skip > 1
            found["actions"] = (
                episodes.actions_from(leading, self._skip) if skips else actions[leading]
            )
        real = {name: a.astype(np.float32) for name, a in found.items() if a.dtype.kind == "f"}
        return found | real | {"visible": visible}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": (0, {})}

    def _cameras(self) -> dict[str, Frames]:
        """Each of a loader's processes opens the files itself."""
        if self._open[0] != os.getpid():
            self._open = (os.getpid(), {n: Frames(c) for n, c in self._episodes.cameras.items()})
        return self._open[1]
