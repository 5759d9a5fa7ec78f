"""What each column of a dataset is, and which of them move."""

import itertools
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from ..basics.errors import listing
from ..basics.values import group_by
from ..numerics.arrays import Array
from ..numerics.meanings import Kind, Meaning, Meanings

if TYPE_CHECKING:
    from .episode_set import EpisodeSet

_WORDS = {
    Kind.MAGNITUDE: ("a magnitude", "magnitudes"),
    Kind.RADIANS: ("an angle in radians", "angles in radians"),
    Kind.DEGREES: ("an angle in degrees", "angles in degrees"),
    Kind.QUATERNION: ("a quaternion", "quaternions"),
    Kind.CHOICE: ("a choice", "choices"),
}
_SEVERAL = {"sensor": "sensors", "quantity": "quantities"}
_STILL = "nothing that moves"
_BIT = float(np.finfo(np.float32).eps)
# Beyond this four bits are a whole unit, by which a counter may really move.
_WHOLE_FROM = 1 / (4 * _BIT)


def meanings_of(episodes: "EpisodeSet") -> dict[str, Meanings]:
    """Of each array of numbers. A sensor's column that is the state's has the state's kind."""
    arrays = episodes.numbers()
    kinds = {key: [Kind.MAGNITUDE] * values.shape[1] for key, values in arrays.items()}
    kinds |= {f"state/{q}": [Kind.RADIANS] * len(kinds[f"state/{q}"]) for q in episodes.angles}
    if episodes.actions is not None and episodes.actions.ndim == 1:
        kinds["actions"] = [Kind.CHOICE]
    kinds |= {key: list(map(Kind, each)) for key, each in episodes.column_kinds.items()}
    for key in (key for key in kinds if key.startswith("state/")):
        for kind, columns in _units(kinds[key]):
            wanted = None if kind == Kind.MAGNITUDE else arrays[key][:, columns]
            if wanted is not None and (
                found := place_of(episodes.vectors, wanted, episodes.visible)
            ):
                own, at = kinds[f"vectors/{found[0]}"], slice(found[1], found[1] + len(columns))
                if set(own[at]) == {Kind.MAGNITUDE}:
                    own[at] = [kind] * len(columns)

    def meaning(key: str, at: int) -> Meaning:
        if (kind := kinds[key][at]) != Kind.CHOICE:
            return Meaning(kind)
        # An episode's last action leads nowhere, and may be only a filler.
        real = episodes.steps_left > (key == "actions" and episodes.lengths.max() > 1)
        return Meaning(kind, tuple(np.unique(arrays[key][real, at]).astype(int).tolist()))

    return {key: Meanings(meaning(key, at) for at in range(len(kinds[key]))) for key in kinds}


def place_of(
    sensors: Mapping[str, Array], wanted: Array, visible: Array | None
) -> tuple[str, int] | None:
    """The first sensor and column at which some columns (row, width) are shown, side by side."""
    rows = np.arange(len(wanted)) if visible is None else np.flatnonzero(visible)
    for name, values in sensors.items():
        for at in np.flatnonzero((values[rows[:8]] == wanted[rows[:8], :1]).all(axis=0)):
            if np.array_equal(values[rows, at : at + wanted.shape[1]], wanted[rows]):
                return name, int(at)
    return None


def streams(episodes: "EpisodeSet") -> list[dict[str, str]]:
    """What each holds. One with columns of several kinds has a row for each, which names them."""
    rows = [
        (name, "sensor", "{1} × {0}".format(*clips[0].shape), "frames", "")
        for name, clips in episodes.cameras.items()
    ]
    for role, word in (("vectors", "sensor"), ("actions", "actions"), ("state", "quantity")):
        for key in (key for key in episodes.meanings if key.partition("/")[0] == role):
            name = key.partition("/")[2] or role
            columns = zip(episodes.meanings[key].each, episodes.names_of(key), strict=True)
            alike = group_by(columns, lambda column: column[0])
            for meaning, members in alike.items():
                still = role == "state" and name in episodes.still
                holds = _STILL if still else _in_words(meaning, len(members))
                named = listing(label for _, label in members) if len(alike) > 1 else ""
                rows.append((name, word, str(len(members)), holds, named))
    if episodes.visible is not None:
        shown = f"true at {episodes.visible.mean():.0%} of steps"
        rows.append(("visible", "visible", "1", shown, ""))
    headings = ("name", "role", "size", "holds", "in the columns")
    return [dict(zip(headings, row, strict=True)) for row in rows]


def sentences(episodes: "EpisodeSet") -> list[str]:
    """The same in brief, for a terminal: streams that hold the same share a line."""
    rows, said = (row for row in streams(episodes) if row["holds"] != _STILL), []
    for (role, holds, columns), alike in group_by(
        rows, itemgetter("role", "holds", "in the columns")
    ).items():
        named = "" if alike[0]["name"] == role else f" {listing(row['name'] for row in alike)}"
        if len(alike) > 1:
            role, holds = _SEVERAL[role], f"each has {holds}"
        said.append(f"{role.capitalize()}{named}: {holds}{columns and f' ({columns})'}.")
    return said + ([] if len(episodes.still) < len(episodes.state) else ["No quantity moves."])


def _in_words(meaning: Meaning, columns: int) -> str:
    several = columns > (4 if meaning.kind == Kind.QUATERNION else 1)
    among = f" among {listing(meaning.choices)}" if meaning.choices else ""
    return _WORDS[meaning.kind][several] + among


def steadied(values: Array, starts: Array, largest: float) -> Array:
    """With each column holding its first value wherever it changes only by rounding.

    That is within an episode, or over all rows. Otherwise a score would be divided by rounding.
    Zero has no size to round to, so it is judged by the `largest` value of the dataset.
    """
    columns = values.reshape(len(values), -1).copy()
    for firsts in (starts, starts[:1]):
        high, low = (e.reduceat(columns, firsts).astype(float) for e in (np.maximum, np.minimum))
        size, spread = np.maximum(high, -low), high - low
        negligible = spread <= 1e-14 * np.maximum(size, min(largest, 1))
        ends = np.append(firsts[1:], len(columns))
        for part, at in np.argwhere((spread > 0) & (negligible | (spread <= 4 * _BIT * size))):
            column = columns[firsts[part] : ends[part], at]
            # What was never in single precision, such as a latitude, moves by less than such a bit.
            by_bits = np.diff(np.unique(column)).min() >= _BIT * size[part, at] / 4
            if negligible[part, at] or (by_bits and size[part, at] < _WHOLE_FROM):
                column[:] = column[0]
    return columns.reshape(values.shape)


def _units(kinds: list[Kind]) -> Iterator[tuple[Kind, list[int]]]:
    """Each column by itself, but those of a quaternion together."""
    for kind, members in itertools.groupby(range(len(kinds)), kinds.__getitem__):
        columns, size = list(members), 4 if kind == Kind.QUATERNION else 1
        yield from ((kind, columns[at : at + size]) for at in range(0, len(columns), size))
