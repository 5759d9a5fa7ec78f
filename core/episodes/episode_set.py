"""A dataset of episodes in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..basics.errors import InputError
from ..basics.hashing import digest
from ..numerics.arrays import Array, sections
from .frame_files import FrameFile
from .frames import Clip

KIND = "episodes"


@dataclass(eq=False, repr=False)
class EpisodeSet:
    """Every array has a row for each step, with one episode after another.

    The parts of a recording that gaps in time have cut up share its id, and so its split.
    """

    name: str
    ids: Sequence[str]
    lengths: Array
    vectors: Mapping[str, Array]
    """Sensors, each (row, width)."""
    cameras: Mapping[str, Sequence[Clip]]
    """Sensors with a clip for each episode."""
    state: Mapping[str, Array]
    """Quantities in their order, each (row,) or (row, width)."""
    angles: Sequence[str] = ()
    actions: Array | None = None
    """(row, width), or whole numbers (row,). An episode's absent last action is 0."""
    visible: Array | None = None
    groups: Sequence[str] | None = None
    step_s: float | None = None
    synthetic: bool = False
    report: Mapping[str, Any] = field(default_factory=dict)
    """What the import found, as `notes`."""

    def __repr__(self) -> str:
        return f"<{len(self.ids):,} episodes of {self.name!r}, with {self.lengths.sum():,} steps>"

    @cached_property
    def starts(self) -> Array:
        """The row of each episode's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def sensors(self) -> list[str]:
        """The name of each sensor, cameras first."""
        return [*self.cameras, *self.vectors]

    @cached_property
    def still(self) -> list[str]:
        """The quantities that never move, and so cannot be scored."""
        return [name for name, values in self.state.items() if (values == values[0]).all()]

    @property
    def files(self) -> list[FrameFile]:
        """The files that hold its frames."""
        sources = (clip.source for clips in self.cameras.values() for clip in clips)
        return list({s.sha256: s for s in sources if isinstance(s, FrameFile)}.values())

    def check_files(self) -> None:
        """Raise InputError if a file that stayed where it was is missing or has changed."""
        for file in self.files:
            if fault := file.fault():
                raise InputError(
                    f"The dataset {self.name!r} keeps frames in {file.path}, which {fault}; "
                    "put it back, or run `worldlab data add` where the data is now."
                )

    def shape(self) -> dict[str, Any]:
        """The dataset's sizes, as a list of datasets shows them."""
        actions = self.actions
        return {
            "kind": KIND,
            "episodes": len(self.ids),
            "steps": int(self.lengths.sum()),
            "groups": len(set(self.groups or ())),
            "sensors": {name: values.shape[1] for name, values in self.vectors.items()},
            "cameras": {name: list(clips[0].shape) for name, clips in self.cameras.items()},
            "actions": 0 if actions is None else actions[0].size,
            "quantities": len(self.state),
        }

    def arrays(self) -> dict[str, Array]:
        """All its numbers but the frames, by name."""
        plain = {"lengths": self.lengths, "actions": self.actions, "visible": self.visible}
        named = sections({"vectors": self.vectors, "state": self.state})
        return {name: array for name, array in plain.items() if array is not None} | named

    def description(self) -> dict[str, Any]:
        """What is needed to read its arrays."""
        plain = ("ids", "angles", "groups", "step_s", "synthetic")
        orders = {"vectors": list(self.vectors), "state": list(self.state)}
        return {"kind": KIND} | {key: getattr(self, key) for key in plain} | orders

    def fingerprint(self) -> str:
        """A hash of the content, whatever its name and wherever its files are."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        values = {
            name: [array.shape, digest(array.astype("<f8").tobytes())]
            for name, array in self.arrays().items()
        }
        frames = [[name, [c.fingerprint() for c in clips]] for name, clips in self.cameras.items()]
        return digest([self.description(), values, frames])
