"""A dataset in memory, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..basics.errors import InputError
from ..basics.hashing import digest
from ..numerics.arrays import Array, Bundle
from ..numerics.stratified import stratified_split
from .splits import Splits, version

MIN_TEST_ENTITIES = 3
MIN_DEV_ENTITIES = 2


@dataclass(frozen=True)
class Axis:
    """One thing that varies between conditions. A circular one comes round after `period`."""

    name: str
    kind: Literal["numeric", "circular", "categorical"]
    period: float | None = None


def held_out_sizes(entities: int, share: Fraction = Fraction(1, 5)) -> tuple[int, int]:
    """How many of so many entities are for test, and how many for dev."""
    each = round(entities * share)
    return max(each, MIN_TEST_ENTITIES), max(each, MIN_DEV_ENTITIES)


def spell_level(level: str | float) -> str:
    """A level as it appears in a label: 20.0 is '20'."""
    return level if isinstance(level, str) else repr(float(level)).removesuffix(".0")


def condition_label(axes: Sequence[Axis], levels: Sequence[str | float]) -> str:
    """'tap' where there is one axis, 'speed=20,force=500' where there are several."""
    if len(axes) == 1:
        return spell_level(levels[0])
    pairs = zip(axes, levels, strict=True)
    return ",".join(f"{axis.name}={spell_level(level)}" for axis, level in pairs)


@dataclass(frozen=True)
class Dataset:
    """Each sensor is an array (entity, condition, repeat, feature); NaN marks no recording."""

    kind: ClassVar[Literal["sensors"]] = "sensors"
    stays_in_place: ClassVar[bool] = False

    name: str
    entities: Sequence[str]
    groups: Sequence[str] | None
    axes: Sequence[Axis]
    conditions: Sequence[Sequence[str | float]]
    repeats: Sequence[int]
    sensors: Mapping[str, Array]
    features: Mapping[str, Sequence[str]]
    synthetic: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    """How raw recordings became features."""
    report: Mapping[str, Any] = field(default_factory=dict)
    """What the import found: `notes`, why each file is `unreadable`, and entities' `titles`."""
    splits: Splits | None = None

    @property
    def units(self) -> Sequence[str]:
        """The names of what its splits are made of."""
        return self.entities

    @property
    def labels(self) -> list[str]:
        """The name of each condition."""
        return [condition_label(self.axes, levels) for levels in self.conditions]

    def recorded(self, sensor: str) -> Array:
        """Booleans (entity, condition, repeat)."""
        return ~np.isnan(self.sensors[sensor][..., 0])

    def queries(self) -> Array:
        """Conditions as model inputs (condition, width): within ±1, on a circle, or one-hot."""
        columns = []
        for index, axis in enumerate(self.axes):
            levels = np.array([levels[index] for levels in self.conditions])
            if axis.kind == "categorical":
                columns += [levels == level for level in np.unique(levels)]
            elif axis.period:
                angle = 2 * np.pi * levels / axis.period
                columns += [np.cos(angle), np.sin(angle)]
            else:
                columns.append(2 * (levels - levels.min()) / (np.ptp(levels) or 1) - 1)
        return np.stack(columns, axis=1).astype(float)

    def shape(self) -> dict[str, Any]:
        """The dataset's sizes, as a list of datasets shows them."""
        return {
            "entities": len(self.entities),
            "groups": len(set(self.groups or ())),
            "conditions": len(self.conditions),
            "repeats": len(self.repeats),
            "sensors": {name: len(names) for name, names in self.features.items()},
            "missing": sum(int((~self.recorded(name)).sum()) for name in self.sensors),
        }

    def remarks(self) -> list[str]:
        """What whoever adds it should know: the recordings that it lacks."""
        missing = self.shape()["missing"]
        lines = [f"Recordings that are missing, and left out of every mean: {missing:,}."]
        lines = lines if missing else []
        for sensor in self.sensors if missing or self.settings else ():
            found = self.recorded(sensor)
            lines.append(f"  {sensor}: {found.sum():,} found, {(~found).sum():,} missing")
        unreadable = sorted(self.report["unreadable"].items())
        return [*lines, *(f"Unreadable, and so missing: {f}: {why}." for f, why in unreadable)]

    def fingerprint(self) -> str:
        """A hash of the content and splits, whatever its name, form and features' case."""
        values = {name: digest(a.astype("<f8").tobytes()) for name, a in self.sensors.items()}
        features = {s: [name.casefold() for name in f] for s, f in self.features.items()}
        return version(digest([self._description() | {"features": features}, values]), self.splits)

    def with_splits(self, splits: Splits | None) -> Self:
        """The same recordings, split in another way."""
        return replace(self, splits=splits)

    def draw_splits(self, rng: np.random.Generator) -> dict[str, Array]:
        """The positions of each split's entities: 60 / 20 / 20, and stratified by group."""
        size = len(self.entities)
        test, dev = held_out_sizes(size)
        if size <= test + dev:
            raise InputError(f"{self.name!r} has {size} entities, too few to split.")
        return stratified_split(np.array(self.groups or [""] * size), test, dev, rng)

    @property
    def group_of(self) -> dict[str, str | None]:
        """Each entity's group."""
        groups = zip(self.entities, self.groups or (), strict=False)
        return dict.fromkeys(self.entities) | dict(groups)

    def to_bytes(self) -> bytes:
        """The stored form, without the name, the report and the splits."""
        return Bundle(self.sensors, self._description()).to_bytes()

    @classmethod
    def from_bundle(cls, name: str, bundle: Bundle) -> Self:
        """The inverse of `to_bytes`."""
        labels = {f.name: bundle.labels[f.name] for f in fields(cls) if f.name in bundle.labels}
        labels["axes"] = [Axis(**axis) for axis in labels["axes"]]
        return cls(name=name, sensors=bundle.arrays, **labels)

    def _description(self) -> dict[str, Any]:
        plain = ("entities", "groups", "conditions", "repeats", "features", "synthetic")
        axes = [asdict(axis) for axis in self.axes]
        made = {"settings": self.settings} if self.settings else {}
        return {key: getattr(self, key) for key in plain} | {"axes": axes} | made
