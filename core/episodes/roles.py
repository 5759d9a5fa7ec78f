"""Recordings as a reader finds them, and which of their streams is taken for what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pydantic import Field, PositiveFloat, field_validator

from ..basics.dotted_keys import flatten
from ..datasets.splits import OWNER, GivenSplits
from ..numerics.arrays import Array
from ..settings.config import Config, SomeNames
from .frames import Clip

USUAL_ACTIONS = ("action", "actions")
USUAL_STATES = ("observation.state", "state", "proprio", "observation", "observations")

Names: TypeAlias = str | tuple[str, ...]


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


class ColumnKinds(Config):
    """The quantities, streams or columns that are no plain magnitudes."""

    angles: SomeNames = ()
    """Those that are angles in radians."""
    degrees: SomeNames = ()
    """Those that are angles in degrees."""
    quaternions: SomeNames = ()
    """Those that are rotations, each of four columns, as in `pose[3:7]`."""
    choices: SomeNames = ()
    """Those whose whole numbers stand for alternatives."""
    trusted: SomeNames = ()
    """Columns to take as they are declared, although their values look like another kind."""


class Roles(ColumnKinds):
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
    state: Names | dict[str, Names] = ()
    """Streams whose every column is a quantity; or a table of named quantities and their columns.
    Unset: the vector observations."""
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
        for usual in (USUAL_ACTIONS, USUAL_STATES)
    )
    return Roles(observations=cameras or state, actions=actions, state=state, step_s=step_s)


def listed(names: Names | Mapping[str, Names]) -> list[str]:
    """Every stream or column that a role names."""
    if isinstance(names, Mapping):
        return [name for each in names.values() for name in listed(each)]
    return [names] if isinstance(names, str) else list(names)
