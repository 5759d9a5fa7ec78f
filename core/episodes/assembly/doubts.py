"""Refusals of data that could mean two things. Each names the setting that decides it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...basics.errors import InputError
from ...numerics.arrays import Array
from ...numerics.meanings import TURNS, Kind
from ..roles import Recording
from .casting import Casting, Place
from .taking import Taken, columns_of, steps_of

# Atari has 18 actions, the most among the usual benchmarks.
USUAL_CHOICES = 18
_UNLIKELY = 1e-3
_MOST_VALUES = 20_000_000


def check_lead(recordings: Sequence[Recording], casting: Casting) -> None:
    """A zero that begins every episode is how Dreamer pads actions that led to their steps."""
    actions = [columns_of(each, casting.actions) for each in recordings]
    if any(len(a) != steps_of(r, casting) for a, r in zip(actions, recordings, strict=True)):
        return
    zero: list[Any] = [~np.nan_to_num(each).any(axis=1) for each in actions if len(each) > 2]
    # Episodes that begin at rest, or whose last action is a filler, say nothing of the kind.
    if not zero or any(all(each[step] for each in zero) != (step == 0) for step in (0, 1, -1)):
        return
    if np.concatenate([each[1:] for each in zero]).mean() ** len(zero) < _UNLIKELY:
        raise InputError(
            "Every episode's first action is zero, as where each action is stored with the step "
            'that it caused. Set actions_lead = "to" if so, and "from" if each follows its step.'
        )


def action_choices(parts: Sequence[Taken], casting: Casting, regridded: bool) -> list[Place]:
    """Of the action's columns that are of no stated kind, those that are choices."""
    actions = np.concatenate([part.arrays["actions"][:-1] for part in parts])
    whole = ~(actions % 1).any(axis=0)
    counted = whole & (actions >= 0).all(axis=0)
    few = counted & (actions < USUAL_CHOICES).all(axis=0)
    first: Any = parts[0].recording.streams[casting.actions[0][0]]
    integers = len(casting.actions) == 1 and first.dtype.kind in "iub"
    if integers and few.all():
        return casting.actions
    for at in np.flatnonzero(few | counted.all() | integers):
        place, values = casting.actions[at], np.unique(actions[:, at])
        # Two values are the same to a model either way, until a step averages them.
        told = place in casting.kinds or place in casting.trusted
        if not told and (integers or len(values) > (1 if regridded else 2)):
            raise InputError(
                f"{casting.label(place)!r} is always a whole number, from "
                f"{values[0]:g} to {values[-1]:g}. Set discrete = true if the action's numbers "
                "stand for choices, and false if they are amounts; where only some columns are "
                "choices, name those under choices too."
            )
    return []


def check_turning(parts: Sequence[Taken], casting: Casting) -> None:
    """Look for degrees among the radians, and for angles and quaternions among the magnitudes."""
    places, starts, before, after = _steps(parts, casting)
    told = [at for at, p in enumerate(places) if p in casting.kinds or p in casting.trusted]
    # A sensor's copy of a quantity has that quantity's kind.
    known = {before[:, at].tobytes() for at in told}
    doubted = [column.tobytes() not in known for column in before.T]

    def refuse(some: list[Place], what: str, key: str) -> InputError:
        names = json.dumps(casting.words_for(some), ensure_ascii=False)
        return InputError(
            f"{', '.join(casting.words_for(some))} {what}. If it is one, set {key} = {names}, "
            f"with any others that are; if not, set trusted = {names}."
        )

    for at, place in enumerate(places if len(before) else ()):
        values, steps = before[:, at], after[:, at] - before[:, at]
        radians = casting.kinds.get(place) == Kind.RADIANS and place not in casting.trusted
        if radians and _like_degrees(values, steps, starts[:, at]):
            raise refuse([place], "looks like an angle in degrees, not radians", "degrees")
        for kind, key in ((Kind.RADIANS, "angles"), (Kind.DEGREES, "degrees")):
            if doubted[at] and _comes_round(values, steps, TURNS[kind]):
                raise refuse([place], f"comes round like an angle in {kind}", key)
    for at in np.flatnonzero(_flip(before, after)).tolist() if len(places) >= 4 else ():
        if all(doubted[at : at + 4]):
            raise refuse(places[at : at + 4], "flips its sign like a quaternion", "quaternions")


def _steps(parts: Sequence[Taken], casting: Casting) -> tuple[list[Place], Array, Array, Array]:
    """The columns of state and sensors, at each start, and before and after each visible step."""
    sources = {
        place: (key, at)
        for key, places in casting.arrays.items()
        for at, place in enumerate(places)
        if key != "actions"
    }
    shown, starts, values = [], dict[str, Array](), 0
    for part in parts:
        columns = [part.arrays[key][:, at] for key, at in sources.values()]
        shown.append(np.array(columns, float).reshape(len(sources), len(part)).T)
        shown[-1][[] if part.visible is None else ~part.visible] = np.nan
        starts.setdefault(part.recording.id, shown[-1][0])  # its later pieces begin anywhere
        if (values := values + shown[-1].size) > _MOST_VALUES:
            break
    before, after = (np.concatenate([each[s] for each in shown]) for s in (np.s_[:-1], np.s_[1:]))
    seen = ~np.isnan(before + after).any(axis=1)
    return list(sources), np.array(list(starts.values())), before[seen], after[seen]


def _like_degrees(values: Array, steps: Array, starts: Array) -> bool:
    """Radians pass a full turn only by spinning there, and never jump by more than one."""
    turn = 1.01 * TURNS[Kind.RADIANS]
    mostly_beyond = np.median(np.abs(values)) > turn and np.abs(values).max() <= 360
    jumping = (np.abs(steps) > 1.25 * turn).mean() > 0.01
    return bool(mostly_beyond or jumping or (np.abs(starts) > turn).mean() > 1 / 3)


def _comes_round(values: Array, steps: Array, turn: float) -> bool:
    """It stays within one turn, and each jump is an ordinary step but for that turn."""
    low, high, sizes = values.min() / turn, values.max() / turn, np.abs(steps) / turn
    within = (low > -0.501 and high < 0.501) or (low > -0.001 and high < 1.001)
    jumps, usual = sizes[sizes > 0.5], sizes[sizes <= 0.5].max(initial=0)
    return bool(within and len(jumps) and (1 - jumps).max() <= 2 * usual < 0.5)


def _flip(before: Array, after: Array) -> Array:
    """For each four columns in a row: whether they are of unit length, and ever turn about."""
    lengths, products = (
        sliding_window_view(before * other, 4, axis=1).sum(axis=2) for other in (before, after)
    )
    return (np.abs(lengths - 1) < 0.01).all(axis=0) & (products < -0.9).any(axis=0)
