"""One recording's streams as the arrays that its roles ask for, with every value checked."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...basics.errors import InputError, listing
from ...basics.text import count
from ...numerics.arrays import Array
from ...numerics.meanings import Kind
from ..frames import Clip
from ..roles import Recording
from .casting import Casting, Place

MOST_CHANNELS = 16


@dataclass(frozen=True)
class Taken:
    """One episode. Its `arrays` are those of the casting, and each action leads from its step."""

    recording: Recording
    arrays: dict[str, Array]
    cameras: dict[str, Clip]
    visible: Array | None
    times: Array | None

    def __len__(self) -> int:
        streams: list[Any] = [*self.arrays.values(), *self.cameras.values()]
        return len(streams[0])

    def __getitem__(self, steps: Any) -> Self:
        return replace(
            self,
            arrays={key: values[steps] for key, values in self.arrays.items()},
            cameras={name: clip[steps] for name, clip in self.cameras.items()},
            visible=None if self.visible is None else self.visible[steps],
            times=None if self.times is None else self.times[steps],
        )


def take(recording: Recording, casting: Casting, actions_lead: str | None) -> Taken:
    """Its shapes must have been checked."""
    streams: dict[str, Any] = recording.streams
    visible = _flags(recording, casting.visible) if casting.visible else None
    hidden, arrays = None if visible is None else ~visible, {}
    for key, places in casting.arrays.items():
        if key == "actions":
            arrays[key] = _actions(recording, casting, actions_lead)
        else:
            arrays[key] = _taken(recording, places, hidden if key.startswith("vectors/") else None)
        chosen = [at for at, place in enumerate(places) if casting.kinds.get(place) == Kind.CHOICE]
        for step, at in np.argwhere(arrays[key][:, chosen] % 1)[:1]:
            raise InputError(
                f"{recording.place(step + (key == 'actions' and actions_lead == 'to'))}: "
                f"{casting.label(places[chosen[at]])} is a choice, but is "
                f"{arrays[key][step, chosen[at]]:g}."
            )
    cameras = {name: streams[stream] for name, stream in casting.cameras.items()}
    return Taken(recording, arrays, cameras, visible, recording.times)


def steps_of(recording: Recording, casting: Casting) -> int:
    """The length of its first sensor."""
    streams: dict[str, Any] = recording.streams
    return len(streams[[*casting.cameras.values(), *casting.streams][0]])


def columns_of(recording: Recording, places: list[Place]) -> Array:
    """Some columns side by side, as real numbers."""
    streams: dict[str, Any] = recording.streams
    if len(lengths := {len(streams[name]) for name, _ in places}) > 1:
        raise InputError(
            f"{recording.where}: {listing(dict(places))} have {listing(lengths)} steps."
        )
    flat = {name: _as_rows(streams[name]) for name in dict(places)}
    values = np.stack([flat[name][:, at] for name, at in places], axis=1)
    return values if values.dtype == np.float32 else values.astype(float)


def check_shapes(recording: Recording, first: Recording, casting: Casting) -> None:
    """Its streams must be of one length, and each like that of the `first` recording."""
    used = [*casting.cameras.values(), *casting.streams]
    only_actions = {stream for stream, _ in casting.actions} - {
        stream
        for each in (*casting.vectors.values(), *casting.state.values())
        for stream, _ in each
    }
    if absent := [name for name in used if name not in recording.streams]:
        raise InputError(f"{recording.where} lacks {absent[0]!r}, which {first.where} has.")
    streams: dict[str, Any] = {name: recording.streams[name] for name in used}
    steps = len(streams[used[0]])
    for name, values in streams.items():
        if len(values) != steps and not (name in only_actions and len(values) == steps - 1):
            raise InputError(
                f"{recording.where}: {name!r} has {count(len(values), 'step')}, but {used[0]!r} "
                f"has {steps:,}; streams must be of one length, though actions may lack the last."
            )
        usual: Any = first.streams[name]
        shape, wanted = (e.shape if isinstance(e, Clip) else e.shape[1:] for e in (values, usual))
        if shape != wanted or isinstance(values, Clip) != isinstance(usual, Clip):
            raise InputError(
                f"{recording.where}: each step of {name!r} has shape {shape}, "
                f"but in {first.where} it has {wanted}."
            )
        _check_kind(recording.where, name, values, shape)


def _check_kind(where: str, name: str, values: Any, shape: tuple[int, ...]) -> None:
    if isinstance(values, Clip):
        if shape[2] > MOST_CHANNELS:
            raise InputError(
                f"{where}: expected frames of {name!r} as (height, width, channel), but got "
                f"{shape}; put the channels last."
            )
    elif values.dtype.kind not in "fiub":
        raise InputError(f"{where}: expected numbers in {name!r}, but got {values.dtype}.")
    elif len(shape) > 2:
        raise InputError(
            f"{where}: each step of {name!r} is {values.dtype} of shape {shape}; "
            "frames must be uint8 (height, width, channel), from 0 to 255."
        )


def _taken(recording: Recording, places: list[Place], excused: Array | None = None) -> Array:
    """A value must be finite, unless its step is `excused`."""
    values = columns_of(recording, places)
    bad = ~np.isfinite(values)
    if excused is not None:
        values[bad & excused[: len(values), None]] = 0
        bad &= ~excused[: len(values), None]
    for step, column in np.argwhere(bad)[:1]:
        name, at = places[column]
        stream: Any = recording.streams[name]
        name = repr(name) if stream[0].size == 1 else f"column {at} of {name!r}"
        found = "NaN or empty" if np.isnan(values[step, column]) else "infinite"
        raise InputError(f"{recording.place(step)}: {name} is {found}, where a number is needed.")
    return values


def _as_rows(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _actions(recording: Recording, casting: Casting, lead: str | None) -> Array:
    """The action that leads nowhere, or that comes from nowhere, may be absent or NaN."""
    steps = steps_of(recording, casting)
    whole = len(columns_of(recording, casting.actions)) == steps
    late = lead == "to" and whole
    values = _taken(recording, casting.actions, np.arange(steps) == (0 if late else steps - 1))
    values = values[1:] if late else values
    return np.pad(values, ((0, steps - len(values)), (0, 0)))


def _flags(recording: Recording, places: list[Place]) -> Array:
    values = _taken(recording, places)
    for step in np.flatnonzero(~np.isin(values, (0, 1)).all(axis=1) | (len(places) > 1))[:1]:
        raise InputError(
            f"{recording.place(step)}: visible must be 0 or 1, but is {listing(values[step])}."
        )
    return values[:, 0] == 1
