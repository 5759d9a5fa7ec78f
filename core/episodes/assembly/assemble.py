"""From what a reader found to a checked dataset. Every format comes through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, unknown
from ...basics.text import check_name, count
from ...datasets.splits import Splits, resolve
from ...numerics.meanings import Kind, Meaning, Meanings
from ..episode_set import EpisodeSet
from ..roles import Found, Recording, Roles
from . import doubts
from .casting import Casting
from .resets import end_in_resets
from .taking import Taken, check_shapes, take
from .time_grid import TimeGrid, on_grid, step_of

MOST_CHOICES = 1000


def assemble(found: Found) -> EpisodeSet:
    """Raises InputError, naming the episode and the step, for the first thing that is wrong."""
    if not found.recordings:
        raise InputError(f"{found.name or 'The dataset'} has no episodes.")
    roles, notes = found.roles, list(found.notes)
    if empty := [each for each in found.recordings if not _longest(each)]:
        raise InputError(f"{empty[0].where} has no steps.")
    casting = Casting(found)
    recordings = _with_frames(found.recordings, casting, notes)
    for recording in recordings:
        check_shapes(recording, recordings[0], casting)
    step_s = step_of(recordings, roles)

    wholes = _lined_up(recordings, casting, roles, notes)
    if casting.actions and roles.discrete is None:
        uneven = step_s and any(
            each.times is not None and not TimeGrid(each.times, step_s).is_even for each in wholes
        )
        chosen = doubts.action_choices(wholes, casting, bool(uneven))
        casting.kinds |= dict.fromkeys(chosen, Kind.CHOICE)
    doubts.check_turning(wholes, casting)
    kinds = {key: casting.kinds_of(key) for key in casting.arrays}
    meanings = {key: Meanings(map(Meaning, each)) for key, each in kinds.items()}
    parts = [part for each in wholes for part in on_grid(each, meanings, step_s, roles.max_gap_s)]
    if cut := len(parts) - len(recordings):
        notes.append(f"Gaps in time, each of which ends an episode: {cut:,}.")

    episodes = _joined(found, parts, casting, kinds)
    episodes.step_s, episodes.report = step_s, {"notes": notes}
    episodes.splits = _splits(found, episodes)
    for key in episodes.meanings.keys() - {"actions"}:
        if (most := max(len(each.choices) for each in episodes.meanings[key].each)) > MOST_CHOICES:
            raise InputError(
                f"{key.partition('/')[2]} is one of {most:,} choices, and the limit is "
                f"{MOST_CHOICES:,}; give the numbers that it stands for instead."
            )
    if still := episodes.still:
        notes.append(
            f"Left out of every score, since they never move: "
            f"{count(len(still), 'quantity', 'quantities')} ({listing(still)})."
        )
    return episodes


def _lined_up(
    recordings: Sequence[Recording], casting: Casting, roles: Roles, notes: list[str]
) -> list[Taken]:
    """So that each action leads from its step to the next, and no step follows a reset."""
    if casting.actions and roles.actions_lead is None:
        doubts.check_lead(recordings, casting)
    wholes = [take(each, casting, roles.actions_lead) for each in recordings]
    if casting.actions:
        notes.append(f"Each row's action is taken to lead {roles.actions_lead or 'from'} that row.")
    if end_in_resets(wholes) if roles.auto_reset is None else roles.auto_reset:
        notes.append("Each episode's last step was recorded after a reset, and is dropped.")
        return [each[: max(len(each) - 1, 1)] for each in wholes]
    return wholes


def _joined(
    found: Found, parts: Sequence[Taken], casting: Casting, kinds: dict[str, list[Kind]]
) -> EpisodeSet:
    arrays = {key: np.concatenate([part.arrays[key] for part in parts]) for key in kinds}
    state = {name: arrays[f"state/{name}"] for name in casting.state}
    angles = [name for name in state if set(kinds[f"state/{name}"]) == {Kind.RADIANS}]
    one_choice = kinds.get("actions") == [Kind.CHOICE]
    # What `angles` and the shape of the actions tell is not stored twice, nor hashed.
    told = [*(p for name in angles for p in casting.state[name]), *casting.actions * one_choice]
    used = {place for places in casting.arrays.values() for place in places}
    groups = [_group(part.recording, found.roles) for part in parts]
    visible: Any = [part.visible for part in parts]
    episodes = EpisodeSet(
        found.name,
        [check_name("episode's name", part.recording.id) for part in parts],
        np.array([len(part) for part in parts]),
        {name: arrays[f"vectors/{name}"] for name in casting.vectors},
        {name: [part.cameras[name] for part in parts] for name in casting.cameras},
        {name: each[:, 0] if name in casting.scalars else each for name, each in state.items()},
        angles,
        arrays["actions"][:, 0].astype(np.int64) if one_choice else arrays.get("actions"),
        np.concatenate(visible) if casting.visible else None,
        None if None in groups else [check_name("group", group) for group in groups],
        synthetic=found.synthetic,
        column_kinds=kinds if (casting.kinds.keys() & used).difference(told) else {},
        column_names={key: casting.labels(each) for key, each in casting.arrays.items()},
    )
    return episodes.steadied()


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


def _group(recording: Recording, roles: Roles) -> str | None:
    if recording.group is not None or roles.group is None:
        return recording.group
    values = recording.streams.get(roles.group)
    if not isinstance(values, np.ndarray):
        raise InputError(f"Under group: {unknown('stream', roles.group, recording.streams)}")
    if len(every := np.unique(values)) > 1:
        raise InputError(f"{recording.where} is in several groups: {listing(every)}.")
    return str(every[0])
