"""Which of a file's streams are read: those that the format, or else `--set`, gives a role."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveInt

from ...basics.errors import InputError, listing
from ...basics.text import count
from ...basics.values import MAX_IN_MEMORY_BYTES
from ...datasets.splits import DEV, SPLITS, TEST
from ...numerics.arrays import Array
from ...settings.config import parse_settings, validate
from ..frames import Clip, are_frames
from ..roles import Roles, listed, usual_roles

_DEV = dict.fromkeys(["val", "valid", "validation", "eval"], DEV)
# A picture of the goal, or of the next step, would show a model what it is asked to predict.
_NOT_SEEN = re.compile(r"(^|[._/])(goals?|next)($|[._/])")
_SMALLEST_PICTURE = 16


class FileRoles(Roles):
    """What `--set` takes for a file of episodes."""

    episode_steps: PositiveInt | None = None
    """For flat rows of steps: the most that an episode has, where the file does not mark it."""


@dataclass(frozen=True)
class Stored:
    """An array in a file, which has not been read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Any]
    """Gives a Clip for a camera, and else an array."""

    @property
    def is_camera(self) -> bool:
        """Whether each row is a frame."""
        return are_frames(self.shape[1:], self.dtype)

    def loaded(self, where: object, name: str) -> Any:
        """What `read` gives, unless that is too much to hold."""
        if not self.is_camera and math.prod(self.shape) * self.dtype.itemsize > MAX_IN_MEMORY_BYTES:
            raise InputError(f"{where}: {name!r} is over the limit of 1 GiB; frames must be uint8.")
        return self.read()


class Selection:
    """The user's settings, and what a reader had to leave out."""

    def __init__(self, settings: Sequence[str]) -> None:
        self.changes = parse_settings(FileRoles, settings)
        self.given = validate(FileRoles, self.changes, "setting")
        self.named = _streams(self.given)
        self.notes: list[str] = []
        self.ends = "Episodes are those that its index lists."
        self.cuts_rows, self.lone_steps = False, 0
        self._skipped: dict[str, str] = {}

    def over(self, usual: Roles) -> Roles:
        """A role that is set is replaced whole, so that a stream can be taken out of it.

        What the format says of its columns stands, for those that still have a role.
        """
        roles = usual.model_dump()
        if "actions" in self.changes and listed(self.given.actions) != listed(usual.actions):
            roles["discrete"] = None
        roles |= self.changes
        used = _streams(validate(FileRoles, roles, "setting"))
        for kind in (kind for kind in ("choices", "quaternions") if getattr(usual, kind)):
            # An npz may name quantities or columns, whose streams are not known here.
            said = [n for n in getattr(usual, kind) if n in used or n not in _streams(usual)]
            given = getattr(self.given, kind)
            roles[kind] = (
                list(dict.fromkeys([*said, *given])) if given or kind not in self.changes else []
            )
        return validate(FileRoles, roles, "setting")

    def wanted(self, usual: Roles) -> set[str]:
        """The streams that have a role."""
        return _streams(self.over(usual))

    def skip(self, where: object, name: str, holds: str) -> None:
        """Leave out a stream that cannot be read. Raises InputError if the settings name it."""
        if name in self.named:
            raise InputError(f"{where}: {name!r} cannot be used, since it holds {holds}.")
        self._skipped[name] = holds

    def skipped(self, name: str) -> bool:
        """Whether a stream was left out, and the settings do not ask for it."""
        return name in self._skipped and name not in self.named

    def takes(self, name: str, shape: Sequence[int], dtype: np.dtype[Any]) -> bool:
        """Whether a stream with steps of this shape can be a sensor. If not, it is skipped."""
        is_picture = len(shape) > 2 or (len(shape) == 2 and min(shape) >= _SMALLEST_PICTURE)
        if dtype.kind not in "fiub":
            self._skipped[name] = "no numbers"
        elif is_picture and not are_frames(shape, dtype):
            self._skipped[name] = f"pictures of {dtype}"
        else:
            return True
        return False

    def remarks(self) -> list[str]:
        """Sentences on where episodes end, and on what was left out."""
        unused = [f"{name} ({why})" for name, why in self._skipped.items() if self.skipped(name)]
        lone = f"Left out for having only one step: {count(self.lone_steps, 'episode')}."
        said = {lone: self.lone_steps, f"Skipped: {listing(unused)}.": unused}
        return [self.ends, *self.notes, *filter(said.get, said)]

    def own_splits(self, members: Mapping[str, Iterable[str]]) -> dict[str, tuple[str, ...]]:
        """A format's splits under our names. Many datasets have only `train`: no real split."""
        named = {_DEV.get(name, name): tuple(each) for name, each in members.items()}
        found = {s: each for s, each in named.items() if s in SPLITS or s.startswith(TEST)}
        if "splits" in self.changes or not {DEV, TEST} & set(found):
            return {}
        if not all(found.values()):
            self.notes.append(
                "Its own splits were not taken, since this copy has none of one of them."
            )
            return {}
        if TEST not in found:
            self.notes.append(
                "Its validation episodes are the only ones held out, so they are the test."
            )
            found[TEST] = found.pop(DEV)
        return found


def by_name(cameras: Iterable[str], others: Iterable[str], **said: Any) -> Roles:
    """The usual roles of streams with these names, and what else their format has `said`."""
    seen: dict[str, Any] = {name: None for name in cameras if not _NOT_SEEN.search(name)}
    return usual_roles(seen | dict.fromkeys(others, np.empty(0))).model_copy(update=said)


def all_observed(arrays: Mapping[str, Stored], selection: Selection, **said: Any) -> Roles:
    """Roles where each array is an observation: cameras are sensors, and the rest is the state."""
    actions = listed(selection.given.actions)
    usable = [
        name
        for name, each in arrays.items()
        if name not in actions and selection.takes(name, each.shape[1:], each.dtype)
    ]
    cameras = by_name((name for name in usable if arrays[name].is_camera), ()).observations
    state = tuple(name for name in usable if not arrays[name].is_camera)
    return Roles(observations=cameras or state, state=state, **said)


def streams_of(
    where: object, arrays: Mapping[str, Stored], wanted: set[str]
) -> dict[str, Array | Clip | None]:
    """An array that is not wanted keeps only its name and length, so that it can be offered."""
    return {
        name: each.loaded(where, name) if name in wanted else np.broadcast_to(np.nan, each.shape[0])
        for name, each in arrays.items()
    }


def unskipped(step_s: float) -> str:
    """What a step's length means for rows that have no timestamps."""
    return (
        f"Each row is taken to be one step of {step_s:g} s, and none is skipped; "
        "for that a test has frame_skip."
    )


def _streams(roles: Roles) -> set[str]:
    every = (roles.observations, roles.actions, roles.state, roles.visible or (), roles.group or ())
    return {each for role in every for n in listed(role) for each in (n, n.partition("[")[0])}
