"""What a script has said about its run since it last wrote."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ..files.blobs import Content as Content

ByCurve: TypeAlias = dict[tuple[str, str], dict[int, float]]
"""Numbers by step, for each (method, name)."""
Repeat: TypeAlias = tuple[str, str, int, float, float]
"""A method, name, step, value and time, which is 0 if it is not known."""

_LISTS = ("results", "step_files")
_ATTACHED = ("at", "times", "repeats")
_WHOLES = ("begin", "config", "name", "notes", "end")


@dataclass(frozen=True)
class StepFile:
    """An image, video, sound or histogram at a step, or with the kind ARTIFACT, a version."""

    kind: str
    method: str
    name: str
    step: int
    content: Content
    media_type: str
    at: float
    position: int = 0
    caption: str = ""


@dataclass
class Changes:
    """Times are by the script's own clock."""

    begin: dict[str, Any] | None = None
    """For a new run: study, owner, config, seed, dataset, synthetic, at, and its provenance.

    With `imported`, `at` is kept exactly, and is not set by the database's clock.
    """
    config: dict[str, Any] | None = None
    """Settings to add or replace, by their top-level keys."""
    points: ByCurve = field(default_factory=dict)
    times: ByCurve = field(default_factory=dict)
    """When each point was logged, where that is known."""
    repeats: list[Repeat] = field(default_factory=list)
    """The values that have given way to one of `points`, at the same step."""
    results: list[dict[str, Any]] = field(default_factory=list)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    name: str | None = None
    notes: str | None = None
    artifacts: dict[str, Content] = field(default_factory=dict)
    step_files: list[StepFile] = field(default_factory=list)
    output: dict[int, str] = field(default_factory=dict)
    """What the script printed, by how many characters came before."""
    usage: dict[float, dict[str, float]] = field(default_factory=dict)
    """What its process used of the machine, by time."""
    end: dict[str, Any] | None = None
    """Columns of the run, its status among them; `at`; and `stated`, if the script named it."""
    at: float | None = None
    """When the latest of these was said."""

    def __bool__(self) -> bool:
        return bool(self.notes is not None or any(self._parts().values()))

    def add_point(self, key: tuple[str, str], step: int, value: float, at: float) -> None:
        """Add a value to the curve (method, name), keeping any that its step has already."""
        if step in self.points.setdefault(key, {}):
            at = self.make_way(key, step, at)
        self.points[key][step], self.times.setdefault(key, {})[step] = value, at

    def make_way(self, key: tuple[str, str], step: int, at: float) -> float:
        """Keep a point that one logged `at` is about to replace, and give the new one's time.

        That is moved past the old one's if need be, since time alone tells two equal values apart.
        """
        self._repeat(key, step)
        return max(at, math.nextafter(self.repeats[-1][-1], math.inf))

    def absorb(self, later: "Changes") -> None:
        """Become the effect of these changes and then those, which may not be used afterwards."""
        self.begin, self.end = self.begin or later.begin, later.end or self.end
        if later.config:
            self.config = (self.config or {}) | later.config
        for key, values in later.points.items():
            for step in values.keys() & self.points.get(key, {}).keys():
                self._repeat(key, step)
        self.repeats += later.repeats
        for ours, theirs in ((self.points, later.points), (self.times, later.times)):
            for key, values in theirs.items():
                if ours.setdefault(key, values) is not values:
                    ours[key].update(values)
        self.results += later.results
        self.budgets |= later.budgets
        self.tags |= later.tags
        self.artifacts |= later.artifacts
        self.step_files += later.step_files
        self.output |= later.output
        self.usage |= later.usage
        self.name = later.name or self.name
        self.notes = self.notes if later.notes is None else later.notes
        self.at = later.at or self.at

    def pieces(self) -> list["Changes"]:
        """The same changes, one curve, result or other record at a time."""
        found: list[dict[str, Any]] = []
        for name, part in self._parts().items():
            if name in _LISTS:
                found += ({name: [each]} for each in part)
            elif name in _WHOLES:
                found += [] if part is None else [{name: part}]
            elif name == "points":
                found += map(self._of_curve, part)
            else:
                found += ({name: {key: value}} for key, value in part.items())
        return [Changes(**piece, at=self.at) for piece in found]

    def contents(self) -> list[Content]:
        """The content of each artifact and each file at a step."""
        return [*self.artifacts.values(), *(each.content for each in self.step_files)]

    def move_contents(self, move: Callable[[str, Content], Content | None]) -> None:
        """Replace each content by `move(name, content)`. Where that is None, the file goes."""
        moved = {name: move(name, content) for name, content in self.artifacts.items()}
        self.artifacts = {name: new for name, new in moved.items() if new is not None}
        pairs = [(each, move(each.name, each.content)) for each in self.step_files]
        self.step_files = [replace(each, content=new) for each, new in pairs if new is not None]

    def _parts(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in _ATTACHED}

    def _of_curve(self, key: tuple[str, str]) -> dict[str, Any]:
        parts = {"points": {key: self.points[key]}, "times": {key: self.times.get(key, {})}}
        return parts | {"repeats": [each for each in self.repeats if (each[0], each[1]) == key]}

    def _repeat(self, key: tuple[str, str], step: int) -> None:
        at = self.times.get(key, {}).get(step, 0)
        self.repeats.append((*key, step, self.points[key][step], at))
