"""A dataset's own splits: which of its episodes or entities are for training, dev and test."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ..basics.errors import InputError, unknown
from ..basics.hashing import digest
from ..basics.text import check_name
from ..numerics.arrays import Array

TRAIN, DEV, TEST = SPLITS = ("train", "dev", "test")
OWNER, DRAWN_ONCE = "the dataset's owner", "worldlab data split"

Member = int | str


def _as_tuples(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {name: tuple(e) if isinstance(e, list | tuple) else (e,) for name, e in given.items()}


GivenSplits = Annotated[dict[str, tuple[Member, ...]], BeforeValidator(_as_tuples)]
"""Each split's members: positions, or names or globs of units or groups."""


@dataclass(frozen=True)
class Splits:
    """`members` has the sorted names of each split's units. `train` and `test` are always there."""

    members: Mapping[str, Sequence[str]]
    chosen_by: str

    @property
    def tests(self) -> list[str]:
        """The splits that are scored, `test` first."""
        return sorted(name for name in self.members if name.startswith(TEST))

    @property
    def sizes(self) -> dict[str, int]:
        """The number of units in each split."""
        return {name: len(self.members[name]) for name in sorted(self.members)}

    def positions(self, units: Sequence[str]) -> dict[str, Array]:
        """Where each split's members are among some units."""
        return {name: np.flatnonzero(np.isin(units, each)) for name, each in self.members.items()}

    def parted(self, labels: Mapping[str, str]) -> str:
        """Two units with the same label that are in different splits, in words; else ''."""
        first: dict[str, tuple[str, str]] = {}
        for split, units in self.members.items():
            for unit in units:
                other, elsewhere = first.setdefault(labels[unit], (unit, split))
                if elsewhere != split:
                    return f"{other!r} is in {elsewhere} and {unit!r} in {split}"
        return ""


def version(content: str, splits: Splits | None) -> str:
    """A dataset's fingerprint, from the hash of its content. Other splits make another version."""
    return content if splits is None else digest([content, splits.members, splits.chosen_by])


def resolve(
    given: Mapping[str, Sequence[Member]],
    groups: Mapping[str, str | None],
    noun: str,
    chosen_by: str = OWNER,
    absent: Collection[str] = (),
) -> Splits | None:
    """The splits that `given` describes, or None if it is empty. Raises InputError for a misfit.

    `groups` has each unit's group, in the order of their positions. `absent` units may be named,
    but are in no split.
    """
    if not given:
        return None
    units, owners = list(groups), dict[str, str]()
    by_name: dict[str, list[str]] = {}
    for unit, group in groups.items():
        for name in dict.fromkeys([group or unit, unit]):
            by_name.setdefault(name, []).append(unit)
    for split, members in given.items():
        if check_name("split", split) not in SPLITS and not split.startswith(TEST):
            raise InputError(
                f"Expected a split named train, dev, test or test-NAME, but got {split!r}."
            )
        for unit in (u for each in members for u in _meant(each, units, by_name, split, noun)):
            if owners.setdefault(unit, split) != split:
                raise InputError(
                    f"The splits {owners[unit]} and {split} overlap: both hold the {noun} {unit!r}."
                )
    _check_positions(given, units, by_name, noun)
    if TRAIN not in given:
        owners = dict.fromkeys(units, TRAIN) | owners
    found = {
        split: sorted(unit for unit in owners if owners[unit] == split and unit not in absent)
        for split in sorted({TRAIN, TEST, *given})
    }
    for split in (split for split in found if not found[split]):
        raise InputError(f"The split {split} is empty; it needs at least one {noun}.")
    return Splits(found, chosen_by)


def _meant(
    member: Member, units: Sequence[str], by_name: Mapping[str, list[str]], split: str, noun: str
) -> list[str]:
    if isinstance(member, int):
        if not 0 <= member < len(units):
            raise InputError(
                f"The split {split} names the {noun} at position {member}, but the positions go "
                f"from 0 to {len(units) - 1}."
            )
        return [units[member]]
    names = [member] if member in by_name else [n for n in by_name if fnmatchcase(n, member)]
    if not names:
        raise InputError(f"In the split {split}: {unknown(f'{noun} or group', member, by_name)}")
    return [unit for name in names for unit in by_name[name]]


def _check_positions(
    given: Mapping[str, Sequence[Member]],
    units: Sequence[str],
    by_name: Mapping[str, list[str]],
    noun: str,
) -> None:
    """Numbers that could all be names, of other units than those at these positions."""
    numbers = [each for members in given.values() for each in members if isinstance(each, int)]
    if all(str(each) in by_name for each in numbers):
        for each in (each for each in numbers if by_name[str(each)] != [units[each]]):
            raise InputError(
                f'In the splits, {each} could be a position or a name; write "{each}" for the '
                f'name, or "{units[each]}" for the {noun} at that position.'
            )
