"""What a script has said about its run since it last wrote."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Changes:
    """Times are by the script's own clock."""

    begin: dict[str, Any] | None = None
    """For a new run: study, owner, config, seed, dataset, synthetic, at, and its provenance."""
    points: dict[tuple[str, str], dict[int, float]] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    notes: str | None = None
    artifacts: dict[str, Path | bytes] = field(default_factory=dict)
    end: dict[str, Any] | None = None
    """Columns of the run, its status among them; `at`; and `stated`, if the script named it."""
    at: float | None = None
    """When the latest of these was said."""

    def __bool__(self) -> bool:
        return bool(self.notes is not None or any(self._parts().values()))

    def absorb(self, later: "Changes") -> None:
        """Become the effect of these changes and then those."""
        self.begin, self.end = self.begin or later.begin, later.end or self.end
        for key, values in later.points.items():
            self.points.setdefault(key, {}).update(values)
        self.results += later.results
        self.budgets |= later.budgets
        self.tags |= later.tags
        self.artifacts |= later.artifacts
        self.notes = self.notes if later.notes is None else later.notes
        self.at = later.at or self.at

    def pieces(self) -> list["Changes"]:
        """The same changes, one curve, result or other record at a time."""
        found: list[dict[str, Any]] = []
        for name, part in self._parts().items():
            if name == "results":
                found += ({name: [each]} for each in part)
            elif name in ("begin", "notes", "end"):
                found += [] if part is None else [{name: part}]
            else:
                found += ({name: {key: value}} for key, value in part.items())
        return [Changes(**piece, at=self.at) for piece in found]

    def _parts(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "at"}
