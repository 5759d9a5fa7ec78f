"""Episodes from flat rows: arrays with a row for each step, one episode after another."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing
from ...basics.text import count
from ...numerics.arrays import Array
from ..frames import Clip, Frames
from ..roles import Found, Recording, Roles, listed
from .selection import Selection, Stored, by_name, streams_of

_INDEX = ("ep_len", "ep_offset")
_IDS = ("episode_idx", "episode_index")
_FIRSTS = ("is_first", "episode_starts")
_TERMINALS = ("terminals", "terminated", "terminations")
LASTS = (*_TERMINALS, "timeouts", "truncated", "truncations", "done", "dones", "is_last")
_NEXT = ("next_observations", "next_observation", "next_obs")
_D4RL_LONGEST = 1000
_FRAMES_AT_ONCE = 64


def marks(arrays: Mapping[str, Stored]) -> list[str]:
    """The arrays with a value for each row that tell where episodes end."""
    names = (name for name in (*_INDEX, *_IDS, *_FIRSTS, *LASTS) if name in arrays)
    return [name for name in names if arrays[name].shape[1:] in ((), (1,))]


def read(path: Path, arrays: Mapping[str, Stored], selection: Selection) -> Found:
    """A file of such rows, whose streams have the usual names."""
    marked, has_next = marks(arrays), any(name in arrays for name in _NEXT)
    if not (arrays and (marked or has_next or selection.given.episode_steps)):
        raise InputError(
            f"{path} does not say where its episodes end: it holds {listing(arrays) or 'nothing'}. "
            "If a row is a step, add terminals or give their length with --set episode_steps=N."
        )
    # Only a next observation, or stable-worldmodel's index, shows which way the actions lead.
    leads = has_next or {"ep_len", "episode_idx"} & set(marked)
    roles = _usual_roles(arrays).model_copy(update={"actions_lead": "from" if leads else None})
    if not (recordings := cut(path, arrays, roles, selection)):
        raise InputError(f"{path} has no episode of two steps or more.")
    return Found(path.stem, recordings, roles)


def _usual_roles(arrays: Mapping[str, Stored]) -> Roles:
    """By the names that other libraries use, or those of the arguments of `worldlab.Episodes`."""
    cameras = [name for name, each in arrays.items() if each.is_camera and "infos/" not in name]
    numbers = [name for name in arrays if not arrays[name].is_camera]
    roles = by_name(cameras, numbers)
    seen, state = (
        tuple(name for name in numbers if name.partition("/")[0] in stems)
        for stems in (("observations", "obs"), ("state",))
    )
    per_step = {"visible": "visible", "group": "groups"}
    own: dict[str, Any] = {role: name for role, name in per_step.items() if name in arrays}
    if seen and not set(cameras) & set(roles.observations):
        own["observations"] = seen
    return roles.model_copy(update=own | {"state": state or roles.state or seen})


def cut(
    where: object, arrays: Mapping[str, Stored], roles: Roles, selection: Selection
) -> list[Recording]:
    """The episodes in the rows. `roles` are the format's own, and say which arrays are read."""
    wanted, marked = selection.wanted(roles), marks(arrays)
    if "ep_len" in marked:
        return _by_index(where, arrays, wanted)
    first = next(iter([*marked, *(name for name in arrays if name in wanted), *arrays]))
    rows = arrays[first].shape[0]
    for name in (n for n in arrays if n in (*wanted, *marked) and arrays[n].shape[0] != rows):
        raise InputError(
            f"{where}: {name!r} has {count(arrays[name].shape[0], 'row')}, but {first!r} has "
            f"{rows:,}; each needs one for every step."
        )
    arrays = {name: each for name, each in arrays.items() if each.shape[0] == rows}
    streams: dict[str, Any] = streams_of(where, arrays, wanted)
    flags = {name: _flags(where, name, arrays[name]) for name in marked if name not in _IDS}
    following = _following(where, arrays, streams, wanted, marked)

    ends = np.zeros(rows, bool)
    if ids := [name for name in marked if name in _IDS]:
        ends[:-1] = _changes(where, ids[0], arrays)
    else:
        for name, values in flags.items():
            ends |= np.append(values[1:], False)[:rows] if name in _FIRSTS else values
    if following is not None:
        ends[:-1] |= ~following.goes_on
    elif marked and set(marked) <= set(_TERMINALS) and not selection.given.episode_steps:
        _check_time_limits(where, marked[0], ends, "rewards" in arrays)
    edges = np.unique([0, *np.flatnonzero(ends) + 1, rows]).tolist()
    told, selection.cuts_rows = selection.given.episode_steps, True
    selection.ends = _in_words(ids[:1] or marked, following, told)
    most = told or rows
    spans = [slice(s, min(s + most, b)) for a, b in pairwise(edges) for s in range(a, b, most)]

    episodes = [{name: values[span] for name, values in streams.items()} for span in spans]
    only_it = wanted & set(arrays) - set(listed(selection.over(roles).actions))
    if following is not None and only_it == {following.name}:
        following.append(episodes, spans)
    whole = [each for each in episodes if max(map(len, each.values())) > 1]
    selection.lone_steps += len(episodes) - len(whole)
    return _recordings(where, whole)


def _in_words(marked: list[str], following: "_Following | None", most: int | None) -> str:
    ways = [
        *([f"where {' or '.join(marked)} says"] if marked else []),
        *(["where a row does not start from the last one's next observation"] if following else []),
        *([f"after {count(most, 'step')}"] if most else []),
    ]
    return f"An episode ends {', and '.join(ways) or 'with its file'}."


def _recordings(where: object, episodes: list[dict[str, Any]]) -> list[Recording]:
    return [Recording(f"{i:04}", f"{where}, episode {i}", each) for i, each in enumerate(episodes)]


def _by_index(where: object, arrays: Mapping[str, Stored], wanted: set[str]) -> list[Recording]:
    """stable-worldmodel's HDF5, where an array with a row for each episode is a label."""
    lengths, offsets = (arrays[key].read().astype(np.int64) for key in _INDEX)
    if lengths.shape != offsets.shape or (np.append(lengths, offsets) < 0).any():
        raise InputError(f"{where}: ep_len and ep_offset must give each episode's rows.")
    columns: Any = streams_of(where, {k: v for k, v in arrays.items() if k not in _INDEX}, wanted)
    labels = {key for key in columns if len(columns[key]) == len(lengths) < lengths.sum()}
    episodes = []
    for index, (start, length) in enumerate(zip(offsets, lengths, strict=True)):
        own, rows = slice(index, index + 1), slice(start, start + length)
        episodes.append(
            {key: each[own if key in labels else rows] for key, each in columns.items()}
        )
        if all(len(each) < length for each in episodes[-1].values()):
            raise InputError(
                f"{where}, episode {index}: ep_len gives it {length:,} rows, which the file lacks."
            )
    return _recordings(where, episodes)


def _flags(where: object, name: str, stored: Stored) -> Array:
    values = stored.read().ravel()
    for row in np.flatnonzero(~np.isin(values, (0, 1)))[:1]:
        raise InputError(f"{where}, row {row}: {name} must be 0 or 1, but is {values[row]}.")
    return values == 1


def _changes(where: object, name: str, arrays: Mapping[str, Stored]) -> Array:
    """Whether each row but the last is followed by another episode, or by a gap in its own."""
    ids = arrays[name].read().ravel()
    changes = ids[1:] != ids[:-1]
    if changes.sum() + 1 > len(np.unique(ids)):
        raise InputError(f"{where}: the rows of an episode are not together; sort them by {name}.")
    if "step_idx" in arrays and not changes.all():
        strides = np.diff(arrays["step_idx"].read().ravel().astype(float))
        changes |= strides != strides[~changes].min()
    return changes


def _check_time_limits(where: object, name: str, ends: Array, has_rewards: bool) -> None:
    """OGBench's terminals mark every end. Those of early D4RL files leave out the time limit."""
    lengths = np.diff(np.flatnonzero(ends), prepend=-1)
    uneven = has_rewards and len(set(lengths)) > 1
    if not len(lengths) or (uneven and (not ends[-1] or lengths.max() > _D4RL_LONGEST)):
        raise InputError(
            f"{where} has {name} but no timeouts, so an episode that reached its time limit may "
            "run on into the next; give the most steps that one has, with --set episode_steps=N."
        )


class _Following:
    """The next observation of each row. `goes_on` is where the row after it starts from that."""

    def __init__(self, name: str, now: Array | Clip, then: Array | Clip) -> None:
        self.name, self._then = name, then
        read: list[Any] = [Frames([e]) if isinstance(e, Clip) else e for e in (now, then)]
        size, same = _FRAMES_AT_ONCE if isinstance(now, Clip) else 1 << 14, [np.empty(0, bool)]
        for start in range(0, len(now) - 1, size):
            rows = np.arange(start, min(start + size, len(now) - 1))
            a, b = read[0][rows + 1], read[1][rows]
            alike = np.isclose(a, b, equal_nan=True) if a.dtype.kind == "f" else a == b
            same.append(alike.reshape(len(rows), -1).all(axis=1))
        self.goes_on = np.concatenate(same)

    def append(self, episodes: list[dict[str, Any]], spans: list[slice]) -> None:
        """Give each episode its last step, unless a reset has put another's first in its place."""
        if isinstance(self._then, Clip) or any(self.goes_on[s.stop - 1] for s in spans[:-1]):
            return
        for streams, span in zip(episodes, spans, strict=True):
            streams[self.name] = np.concatenate([streams[self.name], self._then[span][-1:]])


def _following(
    where: object,
    arrays: Mapping[str, Stored],
    streams: Mapping[str, Any],
    wanted: set[str],
    marked: list[str],
) -> _Following | None:
    """Frames are slow to compare, so they are looked at only if time limits are not marked."""
    nexts = [name for name in _NEXT if name in arrays]
    if not nexts:
        return None
    then = arrays[nexts[0]]
    names = (nexts[0].removeprefix("next_"), "observations", "observation", "obs")
    name = next((n for n in names if n in arrays and arrays[n].shape == then.shape), None)
    if name is None:
        raise InputError(f"{where}: no observations have the shape of {nexts[0]}, {then.shape}.")
    if then.is_camera and set(marked) - set(_TERMINALS):
        return None
    now = streams[name] if name in wanted else arrays[name].loaded(where, name)
    return _Following(name, now, then.loaded(where, nexts[0]))
