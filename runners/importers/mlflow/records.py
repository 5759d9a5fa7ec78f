"""What every kind of MLflow store holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Point(NamedTuple):
    """One logged value. `dataset` is empty where the store does not say."""

    metric: str
    time_ms: int
    step: int
    value: float
    dataset: str = ""


@dataclass(frozen=True)
class TheirRun:
    """A run as MLflow has it. `deleted` is also true if its experiment is."""

    id: str
    experiment: str
    deleted: bool
    status: str
    user: str | None
    start_ms: int | None
    end_ms: int | None
    params: dict[str, str]
    tags: dict[str, str]
    points: list[Point]
    folders: list[Path] | None
    """Where its artifacts may be; None if they cannot be read from here."""
