"""The columns behind each sensor and quantity, and behind the action, and the kind of each."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from ...basics.errors import InputError, listing, unknown
from ...basics.text import check_name
from ...numerics.meanings import Kind
from ..frames import Clip
from ..roles import USUAL_ACTIONS, USUAL_STATES, Found, Names, listed

MOST_SEPARATE_COLUMNS = 64
RESERVED = ("actions", "visible", "state", "future", "step")
_RANGE = re.compile(r"(.+)\[(\d+):(\d+)\]")
_KINDS = {
    "angles": Kind.RADIANS,
    "degrees": Kind.DEGREES,
    "quaternions": Kind.QUATERNION,
    "choices": Kind.CHOICE,
}

Place: TypeAlias = tuple[str, int]
"""A stream, and a column of it."""


class Casting:
    """Raises InputError for a name that is unknown, or that could mean several columns."""

    def __init__(self, found: Found) -> None:
        self._streams, self._named, roles = found.recordings[0].streams, found.columns, found.roles
        self._acting = {*USUAL_ACTIONS, *listed(roles.actions)}
        self.cameras: dict[str, str] = {}
        self.vectors: dict[str, list[Place]] = {}
        given = roles.observations
        sensors = given if isinstance(given, dict) else {name: name for name in listed(given)}
        for name, names in sensors.items():
            first, *others = listed(names) or [""]
            if not others and self._is_camera(first):
                self.cameras[name] = first
            else:
                self.vectors[name] = self._places(names)
        if not (self.cameras or self.vectors):
            raise InputError(
                "No stream is an observation; choose with --set observations=NAME, "
                f"from {', '.join(self._streams)}."
            )
        self.actions = self._places(roles.actions, acting=True) if roles.actions else []
        self.visible = self._places(roles.visible) if roles.visible else []

        named = roles.state if isinstance(roles.state, dict) else {}
        state = named or {name: name for name in listed(roles.state)}
        self.state = {name: self._places(each) for name, each in state.items()} or self.vectors
        self.kinds: dict[Place, Kind] = {}
        """Of the columns that are no magnitudes."""
        self._rotations: list[list[Place]] = []
        for key, kind in _KINDS.items():
            self._declare(key, kind, getattr(roles, key))
        self.trusted = set(self._named_under("trusted", roles.trusted))
        self.kinds |= dict.fromkeys(self.actions if roles.discrete else (), Kind.CHOICE)
        self.scalars = {
            name
            for name, each in named.items()
            if isinstance(each, str) and len(self.state[name]) == 1 and not self._is_wide(each)
        }
        self.state = self.state if named else self._separated(self.state)
        self._check_names()

    @property
    def arrays(self) -> dict[str, list[Place]]:
        """The columns of each array of numbers, under the name that a dataset has for it."""
        return {
            **{f"vectors/{name}": places for name, places in self.vectors.items()},
            **{f"state/{name}": places for name, places in self.state.items()},
            **({"actions": self.actions} if self.actions else {}),
        }

    @property
    def streams(self) -> list[str]:
        """The streams of numbers that are used."""
        parts = (*self.arrays.values(), self.visible)
        return list(dict.fromkeys(stream for places in parts for stream, _ in places))

    def kinds_of(self, key: str) -> list[Kind]:
        """Of one of the `arrays`. Only a sensor may hold a mere part of a quaternion."""
        places = self.arrays[key]
        whole = {
            place for at in range(len(places)) for place in self._rotation(places[at : at + 4])
        }
        parts = [p for p in places if self.kinds.get(p) == Kind.QUATERNION and p not in whole]
        if parts and key.startswith("state/"):
            raise InputError(
                f"{self.label(parts[0])} is part of a quaternion, so one quantity must have all "
                "four of its columns, side by side."
            )
        return [Kind.MAGNITUDE if p in parts else self.kinds.get(p, Kind.MAGNITUDE) for p in places]

    def label(self, place: Place) -> str:
        """What a user calls a column."""
        stream, at = place
        names, width = self._named.get(stream, ()), self._width(stream)
        if len(names) == width:
            return names[at]
        return stream if width == 1 else f"{stream}[{at}]"

    def labels(self, places: list[Place]) -> list[str]:
        """The same for several, but by their streams if two would be alike."""
        labels = list(map(self.label, places))
        return labels if len(set(labels)) == len(labels) else list(map(_indexed, places))

    def words_for(self, places: list[Place]) -> list[str]:
        """The fewest names by which a setting can give some columns."""
        stream, first = places[0]
        if len(places) == 1 or places != self._all_of(stream)[first : first + len(places)]:
            return self.labels(places)
        whole = len(places) == self._width(stream)
        return [stream if whole else f"{stream}[{first}:{first + len(places)}]"]

    def _named_under(self, key: str, names: tuple[str, ...]) -> list[Place]:
        places: list[Place] = []
        for name in names:
            try:
                places += self.state.get(name) or self.vectors.get(name) or self._places(name)
            except InputError as error:
                raise InputError(f"Under {key}: {error}") from None
        return places

    def _declare(self, key: str, kind: Kind, names: tuple[str, ...]) -> None:
        places = self._named_under(key, names)
        for place in places:
            if (other := self.kinds.get(place, kind)) != kind and other != Kind.RADIANS:
                raise InputError(f"{self.label(place)} is under {key}, and under {other} too.")
        self.kinds |= dict.fromkeys(places, kind)
        if kind == Kind.QUATERNION:
            if len(places) % 4:
                raise InputError(
                    f"Each quaternion is four columns, but under {key} there are {len(places)}; "
                    "give a part of a stream as in pose[3:7]."
                )
            self._rotations = [places[at : at + 4] for at in range(0, len(places), 4)]

    def _rotation(self, places: list[Place]) -> list[Place]:
        """The same, if they are the columns of a quaternion. Otherwise none."""
        return places if sorted(places) in map(sorted, self._rotations) else []

    def _separated(self, wholes: Mapping[str, list[Place]]) -> dict[str, list[Place]]:
        """A quantity for each column or quaternion, since columns seldom share their units."""
        every = list(dict.fromkeys(place for each in wholes.values() for place in each))
        if len(every) > MOST_SEPARATE_COLUMNS:
            return dict(wholes)
        labels, state = dict(zip(every, self.labels(every), strict=True)), {}
        while every:
            if four := self._rotation(every[:4]):
                name = " ".join(self.words_for(four))
            else:
                self.scalars.add(name := labels[every[0]])
            state[name], every = every[: len(four) or 1], every[len(four) or 1 :]
        return state

    def _check_names(self) -> None:
        sensors = [*self.cameras, *self.vectors]
        for name in [*sensors, *self.state]:
            check_name("name of a sensor or quantity", name)
        if "observations" in sensors and len(sensors) > 1:
            raise InputError(
                "Only a sole sensor may be called 'observations'; give it another name."
            )
        for name in set(sensors) & set(RESERVED):
            # A channel's name must mean one thing, and `state` is the privileged one.
            for named in (self.cameras, self.vectors):
                if name in named:
                    named[f"observed_{name}"] = named.pop(name)  # type: ignore[assignment]

    def _places(self, names: Names, *, acting: bool = False) -> list[Place]:
        found: list[Place] = []
        for name in listed(names) or [""]:
            part = None if name in self._streams else _RANGE.fullmatch(name)
            if self._is_camera(stream := part[1] if part else name):
                raise InputError(f"{stream!r} holds frames, which can only be a sensor by itself.")
            if stream not in self._streams:
                found.append(self._one(name, acting))
            elif part and not int(part[2]) < int(part[3]) <= self._width(stream):
                raise InputError(f"{name} is not within the {self._width(stream)} columns.")
            else:
                every = self._all_of(stream)
                found += every[int(part[2]) : int(part[3])] if part else every
        return found

    def _one(self, label: str, acting: bool) -> Place:
        """A command and a measurement may have one name, which then means that of the role."""
        every = [p for s in self._streams if not self._is_camera(s) for p in self._all_of(s)]
        found = [place for place in every if label in (self.label(place), _indexed(place))]
        if not found:
            raise InputError(unknown("stream", label, [*self._streams, *map(self.label, every)]))
        found = [p for p in found if (p[0] in self._acting) == acting] or found
        found = [p for p in found if p[0] in USUAL_STATES] or found
        if len(found) > 1:
            raise InputError(f"{label!r} may be {listing(map(_indexed, found))}; write which.")
        return found[0]

    def _width(self, stream: str) -> int:
        values: Any = self._streams[stream]
        return math.prod(values.shape[1:])

    def _all_of(self, stream: str) -> list[Place]:
        return [(stream, at) for at in range(self._width(stream))]

    def _is_wide(self, stream: str) -> bool:
        return getattr(self._streams.get(stream), "ndim", 1) > 1

    def _is_camera(self, stream: str) -> bool:
        return stream in self._streams and isinstance(self._streams[stream], Clip | None)


def _indexed(place: Place) -> str:
    return f"{place[0]}[{place[1]}]"
