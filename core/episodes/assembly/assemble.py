"""From what a reader found to a checked dataset. Every format comes through here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, unknown
from ...basics.text import check_name, count
from ...datasets.splits import Splits, resolve
from ...numerics.arrays import Array
from ..episode_set import EpisodeSet
from ..frames import Clip
from ..roles import Casting, Column, Found, Recording, Roles
from .time_grid import TimeGrid, unbroken

MAX_STEPS = 50_000_000
MOST_CHANNELS = 16
RESERVED = ("actions", "visible", "state", "future", "step")


@dataclass
class _Part:
    """One episode on the grid."""

    recording: Recording
    vectors: dict[str, Array]
    cameras: dict[str, Clip]
    state: dict[str, Array]
    actions: Array | None
    visible: Array | None

    def __len__(self) -> int:
        sensors: list[Any] = [*self.vectors.values(), *self.cameras.values()]
        return len(sensors[0])


def assemble(found: Found) -> EpisodeSet:
    """Raises InputError, naming the episode and the step, for the first thing that is wrong."""
    if not found.recordings:
        raise InputError(f"{found.name or 'The dataset'} has no episodes.")
    roles, notes = found.roles, list(found.notes)
    if empty := [each for each in found.recordings if not _longest(each)]:
        raise InputError(f"{empty[0].where} has no steps.")
    casting = Casting(found)
    _check_names(casting)
    recordings = _with_frames(found.recordings, casting, notes)
    discrete = _is_discrete(recordings[0], casting, roles)
    for recording in recordings:
        _check_shapes(recording, recordings[0], casting)
    step_s = _step_s(recordings, roles)
    parts = [
        part for each in recordings for part in _on_grid(each, casting, roles, step_s, discrete)
    ]
    if cut := len(parts) - len(recordings):
        notes.append(f"Gaps in time, each of which ends an episode: {cut:,}.")
    groups = [_group(part.recording, roles) for part in parts]

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    state = {name: joined([part.state[name] for part in parts]) for name in casting.state}
    episodes = EpisodeSet(
        found.name,
        [check_name("episode's name", part.recording.id) for part in parts],
        np.array([len(part) for part in parts]),
        {name: joined([part.vectors[name] for part in parts]) for name in casting.vectors},
        {name: [part.cameras[name] for part in parts] for name in casting.cameras},
        {name: each[:, 0] if name in casting.scalars else each for name, each in state.items()},
        casting.angles,
        joined([part.actions for part in parts]),
        joined([part.visible for part in parts]),
        None if None in groups else [check_name("group", group) for group in groups],
        step_s,
        found.synthetic,
        {"notes": notes},
    )
    episodes.splits = _splits(found, episodes)
    if still := episodes.still:
        notes.append(
            f"Left out of every score, since they never move: "
            f"{count(len(still), 'quantity', 'quantities')} ({listing(still)})."
        )
    for name in (name for name in episodes.angles if _looks_like_degrees(episodes, name)):
        notes.append(f"Warning: {name} is taken to be in radians, but moves as degrees would.")
    return episodes


def _splits(found: Found, episodes: EpisodeSet) -> Splits | None:
    """Positions count every recording, whether or not it was left out."""
    if not found.roles.splits:
        return None
    groups = {each.id: _group(each, found.roles) for each in found.recordings}
    absent = set(groups) - set(episodes.ids)
    splits = resolve(found.roles.splits, groups, "episode", found.split_by, absent)
    assert splits
    if cut := splits.parted(dict(zip(episodes.ids, episodes.groups or episodes.ids, strict=True))):
        raise InputError(f"The splits cut through a group: {cut}; name whole groups.")
    if twins := splits.parted(dict(zip(episodes.ids, episodes.contents, strict=True))):
        raise InputError(f"Two episodes have the same content, but {twins}; keep them together.")
    return splits


def _longest(recording: Recording) -> int:
    return max((len(each) for each in recording.streams.values() if each is not None), default=0)


def _check_names(casting: Casting) -> None:
    sensors = [*casting.cameras, *casting.vectors]
    for name in [*sensors, *casting.state]:
        check_name("name of a sensor or quantity", name)
    if "observations" in sensors and len(sensors) > 1:
        raise InputError("Only a sole sensor may be called 'observations'; give it another name.")
    for name in set(sensors) & set(RESERVED):
        # A channel's name must mean one thing, and `state` is the privileged one.
        for named in (casting.cameras, casting.vectors):
            if name in named:
                named[f"observed_{name}"] = named.pop(name)  # type: ignore[assignment]


def _with_frames(every: Sequence[Recording], casting: Casting, notes: list[str]) -> list[Recording]:
    """Those that have a file for each camera."""
    kept = [r for r in every if all(r.streams.get(s) is not None for s in casting.cameras.values())]
    if not kept:
        raise InputError(
            f"No episode has its video of {listing(casting.cameras.values())}; fetch the videos, "
            "or choose other streams with --set observations=NAME."
        )
    if lacking := len(every) - len(kept):
        notes.append(
            f"Left out for lack of a video: {lacking:,} of {count(len(every), 'episode')}."
        )
    return kept


def _is_discrete(first: Recording, casting: Casting, roles: Roles) -> bool:
    if roles.discrete and len(casting.actions) != 1:
        raise InputError(f"A discrete action is one column, but this is {len(casting.actions)}.")
    if roles.discrete is not None or len(casting.actions) != 1:
        return bool(roles.discrete)
    values: Any = first.streams[casting.actions[0][0]]
    return values.dtype.kind in "iub"


def _check_shapes(recording: Recording, first: Recording, casting: Casting) -> None:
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


def _step_s(recordings: Sequence[Recording], roles: Roles) -> float | None:
    intervals, seconds = [], 0.0
    for recording in (each for each in recordings if each.times is not None):
        times: Any = recording.times
        for step in np.flatnonzero(~np.isfinite(times))[:1]:
            raise InputError(f"{recording.place(step)}: the time is {times[step]}.")
        for step in np.flatnonzero(np.diff(times) < 0)[:1] + 1:
            raise InputError(
                f"{recording.place(step)}: time runs backwards, from {times[step - 1]:.9g} s "
                f"to {times[step]:.9g} s."
            )
        intervals.append(np.diff(np.unique(times)))
        seconds += len(intervals[-1]) and len(times) * float(np.median(intervals[-1]))
    every = np.concatenate([np.empty(0), *intervals])
    if intervals and not len(every):
        raise InputError(f"{recordings[0].where}: time never moves on.")
    step_s = roles.step_s or (float(f"{np.median(every):.6g}") if intervals else None)
    if step_s and seconds / step_s > min(MAX_STEPS, 100 * (len(every) + 1)):
        raise InputError(
            f"Samples are about {np.median(every):.3g} s apart, far more than step_s = {step_s:g}; "
            "check step_s, and the unit of the timestamps."
        )
    return step_s


def _on_grid(
    recording: Recording, casting: Casting, roles: Roles, step_s: float | None, discrete: bool
) -> Iterator[_Part]:
    streams: dict[str, Any] = recording.streams
    steps = len(streams[[*casting.cameras.values(), *casting.streams][0]])
    visible = _flags(recording, casting.visible) if casting.visible else None
    hidden = None if visible is None else ~visible
    whole = _Part(
        recording,
        {name: _taken(recording, each, hidden) for name, each in casting.vectors.items()},
        {name: streams[stream] for name, stream in casting.cameras.items()},
        {name: _taken(recording, each) for name, each in casting.state.items()},
        _actions(recording, casting.actions, steps, discrete) if casting.actions else None,
        visible,
    )
    if recording.times is None or step_s is None:
        yield whole
        return
    for samples in unbroken(recording.times, step_s, roles.max_gap_s):
        yield _resampled(whole, samples, TimeGrid(recording.times[samples], step_s), casting)


def _resampled(whole: _Part, samples: Array, grid: TimeGrid, casting: Casting) -> _Part:
    even = grid.is_even

    def smooth(values: Array, columns: list[Column]) -> Array:
        angular = np.array([column in casting.angular for column in columns])
        return values[samples] if even else grid.interpolated(values[samples], angular)

    actions, visible = (None if e is None else e[samples] for e in (whole.actions, whole.visible))
    if actions is not None and not even:
        actions = actions[grid.held()] if actions.ndim == 1 else grid.averaged(actions)
    shown = samples if even else samples[grid.nearest()]
    return _Part(
        whole.recording,
        {name: smooth(whole.vectors[name], each) for name, each in casting.vectors.items()},
        {name: clip[shown] for name, clip in whole.cameras.items()},
        {name: smooth(whole.state[name], each) for name, each in casting.state.items()},
        actions,
        visible if visible is None or even else grid.all_true(visible),
    )


def _taken(recording: Recording, columns: list[Column], excused: Array | None = None) -> Array:
    """Some columns side by side. A value must be finite, unless its step is `excused`."""
    streams: dict[str, Any] = recording.streams
    if len(lengths := {len(streams[name]) for name, _ in columns}) > 1:
        raise InputError(
            f"{recording.where}: {listing(dict(columns))} have {listing(lengths)} steps."
        )
    flat = {name: _as_rows(streams[name]) for name, _ in columns}
    values = np.stack([flat[name][:, place] for name, place in columns], axis=1)
    values = values if values.dtype == np.float32 else values.astype(float)
    bad = ~np.isfinite(values)
    if excused is not None:
        values[bad & excused[: len(values), None]] = 0
        bad &= ~excused[: len(values), None]
    for step, column in np.argwhere(bad)[:1]:
        name, place = columns[column]
        name = repr(name) if flat[name].shape[1] == 1 else f"column {place} of {name!r}"
        found = "NaN or empty" if np.isnan(values[step, column]) else "infinite"
        raise InputError(f"{recording.place(step)}: {name} is {found}, where a number is needed.")
    return values


def _as_rows(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _actions(recording: Recording, columns: list[Column], steps: int, discrete: bool) -> Array:
    """The last action leads nowhere, so it may be absent or NaN."""
    values = _taken(recording, columns, np.arange(steps) == steps - 1)
    values = np.pad(values, ((0, steps - len(values)), (0, 0)))
    if not discrete:
        return values
    for step in np.flatnonzero(values % 1)[:1]:
        raise InputError(f"{recording.place(step)}: a discrete action is {values[step, 0]:g}.")
    return values[:, 0].astype(np.int64)


def _flags(recording: Recording, columns: list[Column]) -> Array:
    values = _taken(recording, columns)
    for step in np.flatnonzero(~np.isin(values, (0, 1)).all(axis=1) | (len(columns) > 1))[:1]:
        raise InputError(
            f"{recording.place(step)}: visible must be 0 or 1, but is {listing(values[step])}."
        )
    return values[:, 0] == 1


def _group(recording: Recording, roles: Roles) -> str | None:
    if recording.group is not None or roles.group is None:
        return recording.group
    values = recording.streams.get(roles.group)
    if not isinstance(values, np.ndarray):
        raise InputError(f"Under group: {unknown('stream', roles.group, recording.streams)}")
    if len(every := np.unique(values)) > 1:
        raise InputError(f"{recording.where} is in several groups: {listing(every)}.")
    return str(every[0])


def _looks_like_degrees(episodes: EpisodeSet, name: str) -> bool:
    """Steps of over half a turn are common, and are not an angle's coming round."""
    jumps = np.abs(np.delete(np.diff(episodes.state[name], axis=0), episodes.starts[1:] - 1, 0))
    return bool(jumps.size and (jumps > 2.5 * np.pi).mean() > 0.01)
