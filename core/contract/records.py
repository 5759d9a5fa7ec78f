"""What an experiment yields."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar


@dataclass(frozen=True)
class Metric:
    """A quantity that an experiment measures. With another denominator it needs another name."""

    name: str
    meaning: str
    better: Literal["lower", "higher", ""] = ""
    denominator: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One value, measured on `n` members of `population`.

    `condition` is a label such as 'AB'; `axis` and `level` name a point of a sweep. With a
    `unit` it is a unit result: the value for that one surface, entity or trajectory. Seeds are
    summarised together only where `population` reads the same, so keep counts out of it.
    """

    method: str
    metric: str
    value: float
    n: int
    population: str
    split: str = "test"
    condition: str = ""
    axis: str = ""
    level: float | None = None
    unit: str | None = None

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Self:
        """A stored result, or unit result."""
        return cls(**{name: row[name] for name in cls.__annotations__ if name in row})

    @property
    def key(self) -> tuple[str, str, str, str, str, float | None, str | None]:
        """The fields that make the record unique in its run."""
        place = (self.split, self.condition, self.axis, self.level, self.unit)
        return (self.method, self.metric, *place)


@dataclass(frozen=True)
class CurvePoint:
    """One step of a learning curve. It is stored at once, and the last write of a step wins."""

    method: str
    name: str
    step: int
    value: float


@dataclass(frozen=True)
class Artifact:
    """A file that the run made: bytes, such as `Bundle.to_bytes()` of its weights, or a path.

    A path's file is copied as it is yielded, and so may be changed or deleted afterwards.
    """

    name: str
    data: bytes | Path


@dataclass(frozen=True)
class Unmeasured:
    """Something that the data or the model cannot support: why, and what would enable it."""

    method: str
    metric: str
    reason: str

    def __str__(self) -> str:
        return f"Not measured: {self.metric}{self.method and f' of {self.method}'}. {self.reason}"


UNMEASURED = "not-measured.json"
"""The artifact in which a run keeps its `Unmeasured` records."""

SHARED = "shared-"
"""Begins the name of an artifact that later runs of the same data and seed are handed."""

POSSIBLY_SEEN = ", possibly seen in training"
"""Ends the population of a result on data that its model may have been trained on."""

Record: TypeAlias = Result | CurvePoint | Artifact | Unmeasured | Metric
"""A `Metric` declares one that only this config has."""


def of_split(artifact: str, split: str) -> str:
    """The name under which a run keeps an artifact of one of its test splits."""
    return f"{split}.{artifact}" if split.startswith("test") and split != "test" else artifact


_T = TypeVar("_T")
Fitting: TypeAlias = Generator[CurvePoint, None, _T]
"""Yields learning curves while it works, and returns what it fitted: use `yield from`."""
