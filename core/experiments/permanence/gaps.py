"""Occlusions as test rows. A row shows nothing from its gap on, so no model can look ahead."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...numerics.arrays import Array
from ...worlds.point_mass.physics import World, roll


@dataclass(frozen=True)
class Gaps:
    """A row for each gap: steps `start` to `end` − 1 of `trajectory` are hidden."""

    channels: dict[str, Array]
    trajectory: Array
    start: Array
    end: Array
    ended: Array
    """Whether the object is seen again, at step `end`."""

    @classmethod
    def find(cls, data: Mapping[str, Array], *, first_only: bool = False) -> Self:
        """Gaps that follow two visible frames. One that lasts to the end has `end` = steps."""
        visible = data["visible"]
        steps = np.arange(visible.shape[1])
        trajectory, start = np.nonzero(visible[:, :-2] & visible[:, 1:-1] & ~visible[:, 2:])
        if first_only:
            trajectory, first = np.unique(trajectory, return_index=True)
            start = start[first]
        start = start + 2
        end = np.where(visible[trajectory] & (steps > start[:, None]), steps, len(steps)).min(
            axis=1
        )
        rows = {name: array[trajectory] for name, array in data.items()}
        return cls(_dark_from(rows, start), trajectory, start, end, end < len(steps))

    def truncated(self, context: int) -> Self:
        """The same gaps in rows that begin `context` frames before them; 0 is a memory reset."""
        dropped = np.maximum(self.start - context, 0)
        steps = self.channels["visible"].shape[1]
        index = (
            np.arange(len(dropped))[:, None],
            np.minimum(dropped[:, None] + np.arange(steps), steps - 1),
        )
        rows = {name: array[index] for name, array in self.channels.items()}
        return type(self)(
            rows, self.trajectory, self.start - dropped, self.end - dropped, self.ended
        )

    def hidden(self) -> tuple[Array, Array]:
        """The row and step of each hidden frame."""
        steps = np.arange(self.channels["visible"].shape[1])
        row, step = np.nonzero((steps >= self.start[:, None]) & (steps < self.end[:, None]))
        return row, step

    def distance(self, predicted: Array) -> Array:
        """From the true position: (row, step)."""
        return np.linalg.norm(predicted - self.channels["true_state"][..., :2], axis=-1)


@dataclass(frozen=True)
class Scenes:
    """Alike objects that pass behind the band together, as rows (scene × object, step, ...).

    They are last shown while all are visible. `detections` (scene, object, 2) is where they are
    next all visible, at step `detected_at`, in an order that `answer` undoes.
    """

    channels: dict[str, Array]
    answer: Array

    @classmethod
    def stage(cls, world: World, count: int, objects: int, rng: np.random.Generator) -> Self:
        """Undriven paths through nearly one point at half time; scenes with no gap are dropped."""
        shape, middle = (count, objects), world.steps // 2
        meeting = (
            rng.uniform(-0.03, 0.03, (*shape, 2))
            + np.stack([np.full(count, 0.5), rng.uniform(0.3, 0.7, count)], 1)[:, None]
        )
        across = rng.uniform(0.4, 1, shape) * rng.choice([-1, 1], shape)
        velocity = world.speed * np.stack([across, rng.uniform(-1, 1, shape)], axis=-1)
        # Elastic motion is reversible, so running backwards from the meeting gives the start.
        rest = np.zeros((*shape, world.steps + 1, 2))
        start = roll(np.concatenate([meeting, -velocity], axis=-1), rest[:, :, :middle])[
            :, :, -1
        ] * [1, 1, -1, -1]
        data = world.observe(roll(start, rest[:, :, :-1]), rng) | {"actions": rest}

        steps, shown = np.arange(world.steps + 1), np.all(data["visible"], axis=1)
        dark = np.where(shown & (steps < middle), steps + 1, 0).max(axis=1)
        back = np.where(shown & (steps > middle), steps, len(steps)).min(axis=1)
        kept = np.flatnonzero((dark >= 2) & (back < len(steps)) & ~shown[:, middle])
        order = rng.random((len(kept), objects)).argsort(axis=1)
        detections = data["observations"][kept[:, None], order, back[kept, None]]
        rows = {name: array[kept].reshape(-1, *array.shape[2:]) for name, array in data.items()}
        ending = {"detections": detections, "detected_at": back[kept]}
        return cls(_dark_from(rows, dark[kept].repeat(objects)) | ending, order.argsort(axis=1))


def _dark_from(rows: Mapping[str, Array], step: Array) -> dict[str, Array]:
    visible = rows["visible"] & (np.arange(rows["visible"].shape[1]) < step[:, None])
    return {**rows, "visible": visible, "observations": rows["observations"] * visible[..., None]}
