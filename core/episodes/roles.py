"""Recordings as a reader finds them, and which of their streams is taken for what."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pydantic import Field, PositiveFloat, field_validator

from ..basics.dotted_keys import flatten
from ..basics.errors import InputError, unknown
from ..datasets.splits import OWNER, GivenSplits
from ..numerics.arrays import Array
from ..settings.config import Config
from .frames import Clip

MOST_SEPARATE_COLUMNS = 64

_ACTIONS = ("action", "actions")
_STATES = ("observation.state", "state", "proprio", "observation", "observations")

Names: TypeAlias = str | tuple[str, ...]
Column: TypeAlias = tuple[str, int]
"""A stream, and a place in it."""


@dataclass
class Recording:
    """One episode. `where` names it in a message, and `rows` each of its steps, if not by number.

    A camera whose file is absent is None.
    """

    id: str
    where: str
    streams: dict[str, Array | Clip | None]
    group: str | None = None
    times: Array | None = None
    rows: Sequence[str] = ()

    def place(self, step: int) -> str:
        """Where a step is, for a message."""
        return f"{self.where}, {self.rows[step] if self.rows else f'step {step}'}"


class Roles(Config):
    """Which streams, or columns of them, are taken for what."""

    observations: Names | dict[str, Names] = ()
    """The streams that are sensors; or a table that gives each sensor's name and its columns."""
    actions: Names = ()
    """The streams or columns that make up the action."""
    actions_lead: Literal["from", "to"] | None = None
    """Whether a row's action leads `from` that step, or led `to` it. Unset: from it; but if every
    episode's first action is zero, it must be set."""
    auto_reset: bool | None = None
    """Whether each episode's last step is the first of another, and so is dropped. Unset: if it is
    seen to be."""
    discrete: bool | None = None
    """Whether every column of the action is a choice. Unset: if it is one array of integers from 0
    to 17; other whole numbers that may be choices are refused."""
    choices: Names = ()
    """The streams or columns, of any role, whose whole numbers stand for alternatives."""
    state: Names | dict[str, Names] = ()
    """Streams whose every column is a quantity; or a table of named quantities and their columns.
    Unset: the vector observations."""
    angles: Names | None = None
    """The quantities, streams or columns that are angles in radians. Unset: none, and a column that
    comes round as an angle does is refused."""
    degrees: Names | None = None
    """Those that are angles in degrees. Unset: none, and `angles` that look so are refused."""
    quaternions: Names | None = None
    """Those that are rotations, each of four columns, as in `pose[3:7]`. Unset: none, and four
    columns that flip their sign as a quaternion does are refused."""
    visible: str | None = None
    """The stream or column that is 1 where the object is shown, and 0 where it is hidden."""
    group: str | None = None
    """The stream or column that names each episode's scene, subject or controller."""
    step_s: PositiveFloat | None = None
    """Seconds from one step to the next. Unset: the usual interval of the timestamps."""
    max_gap_s: PositiveFloat | None = None
    """A longer interval ends an episode. Unset: 2.5 steps, or usual intervals if longer."""
    splits: GivenSplits = Field(default_factory=dict)
    """The members of `test`, `dev`, `train` and any `test-NAME`: episodes' positions, or names or
    globs of episodes or groups. Unless it is given, `train` is the rest."""

    @field_validator("observations", "state", mode="before")
    @classmethod
    def _names_may_have_dots(cls, value: Any) -> Any:
        named = flatten(value) if isinstance(value, Mapping) else {"": value}
        named = {key: tuple(v) if isinstance(v, list) else v for key, v in named.items()}
        return named if isinstance(value, Mapping) else named[""]


@dataclass
class Found:
    """All that a reader found. `columns` has the names of the columns of some streams."""

    name: str
    recordings: Sequence[Recording]
    roles: Roles
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    split_by: str = OWNER
    """Who chose the splits among its roles."""


def usual_roles(streams: Mapping[str, Any], step_s: float | None = None) -> Roles:
    """A guess by the streams' names. Cameras are the sensors; without any, the state is."""
    cameras = tuple(name for name, each in streams.items() if isinstance(each, Clip | None))
    actions, state = (
        tuple(name for name in usual if name in streams and name not in cameras)[:1]
        for usual in (_ACTIONS, _STATES)
    )
    return Roles(observations=cameras or state, actions=actions, state=state, step_s=step_s)


def listed(names: Names | Mapping[str, Names]) -> list[str]:
    """Every stream or column that a role names."""
    if isinstance(names, Mapping):
        return [name for each in names.values() for name in listed(each)]
    return [names] if isinstance(names, str) else list(names)


class Casting:
    """The columns behind each sensor and quantity, and behind the action."""

    def __init__(self, found: Found) -> None:
        self._streams, self._named, roles = found.recordings[0].streams, found.columns, found.roles
        self.cameras: dict[str, str] = {}
        self.vectors: dict[str, list[Column]] = {}
        given = roles.observations
        sensors = given if isinstance(given, dict) else {name: name for name in listed(given)}
        for name, names in sensors.items():
            first, *others = listed(names) or [""]
            if not others and self._is_camera(first):
                self.cameras[name] = first
            else:
                self.vectors[name] = self._columns(names)
        if not (self.cameras or self.vectors):
            raise InputError(
                "No stream is an observation; choose with --set observations=NAME, "
                f"from {', '.join(self._streams)}."
            )
        self.actions = self._columns(roles.actions) if roles.actions else []
        self.visible = self._columns(roles.visible) if roles.visible else []

        self.scalars: set[str] = set()
        if isinstance(roles.state, dict) and roles.state:
            wholes = self.state = {name: self._columns(each) for name, each in roles.state.items()}
            self.scalars = {
                name
                for name, each in roles.state.items()
                if isinstance(each, str) and len(wholes[name]) == 1 and not self._is_wide(each)
            }
        else:
            wholes = {name: self._columns(name) for name in listed(roles.state or ())}
            wholes = wholes or self.vectors
            self.state = self._separated(wholes)
        self.angular = {c for name in listed(roles.angles or ()) for c in self._angle(name, wholes)}
        self.angles = [name for name, each in self.state.items() if self.angular.issuperset(each)]

    @property
    def streams(self) -> list[str]:
        """The streams of numbers that are used."""
        parts = (*self.vectors.values(), *self.state.values(), self.actions, self.visible)
        return list(dict.fromkeys(stream for columns in parts for stream, _ in columns))

    def _separated(self, wholes: Mapping[str, list[Column]]) -> dict[str, list[Column]]:
        """A quantity for each column, since columns seldom share their units."""
        every = list(dict.fromkeys(column for each in wholes.values() for column in each))
        if len(every) > MOST_SEPARATE_COLUMNS:
            return dict(wholes)
        names = [self._label(column) for column in every]
        if len(set(names)) < len(names):
            names = [f"{stream}[{place}]" for stream, place in every]
        self.scalars = set(names)
        return {name: [column] for name, column in zip(names, every, strict=True)}

    def _angle(self, name: str, wholes: Mapping[str, list[Column]]) -> list[Column]:
        if not (found := self.state.get(name) or wholes.get(name)):
            raise InputError(f"Under angles: {unknown('quantity', name, self.state)}")
        return found

    def _columns(self, names: Names) -> list[Column]:
        found: list[Column] = []
        for name in listed(names) or [""]:
            if self._is_camera(name):
                raise InputError(f"{name!r} holds frames, which can only be a sensor by itself.")
            found += self._all_of(name) if name in self._streams else [self._one(name)]
        return found

    def _one(self, label: str) -> Column:
        every = [
            c for name in self._streams if not self._is_camera(name) for c in self._all_of(name)
        ]
        for column in every:
            if label in (self._label(column), f"{column[0]}[{column[1]}]"):
                return column
        raise InputError(unknown("stream", label, [*self._streams, *map(self._label, every)]))

    def _all_of(self, stream: str) -> list[Column]:
        values: Any = self._streams[stream]
        return [(stream, place) for place in range(math.prod(values.shape[1:]))]

    def _label(self, column: Column) -> str:
        stream, place = column
        names, width = self._named.get(stream, ()), len(self._all_of(stream))
        if len(names) == width:
            return names[place]
        return stream if width == 1 else f"{stream}[{place}]"

    def _is_wide(self, stream: str) -> bool:
        return getattr(self._streams.get(stream), "ndim", 1) > 1

    def _is_camera(self, stream: str) -> bool:
        return stream in self._streams and isinstance(self._streams[stream], Clip | None)
