"""What a declared plot is drawn from, and what comes of it. A page and a report share both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.requests.plot import PlotRequest
from ....core.analysis.variants import Row, Variant
from ....core.analysis.verdicts import Review
from ....core.basics.errors import unreadable
from ....core.contract.plots import Plot
from ....core.contract.records import of_split
from ....core.numerics.arrays import Array, Bundle
from ....db.read import run_files
from ..export import Chart

T = TypeVar("T")


@dataclass(frozen=True)
class Drawn:
    """A chart, and the values behind it, some of which it may be unable to show."""

    chart: Chart
    values: Any = ()
    request: PlotRequest | None = None
    """What a command must ask for to print the same numbers, if one can."""
    part: str = ""
    """What tells it from the other charts of its plot."""
    narrow: bool = False
    """Whether two fit side by side."""
    note: str = ""
    warning: str = ""


@dataclass(frozen=True)
class Film:
    """Each method's frames (step, height, width, channel), the truth first."""

    part: str
    frames: Mapping[str, Array]


class Choices:
    """Takes the first of all that is offered, as a report does. A page asks its visitor."""

    def __init__(self) -> None:
        self.made: dict[str, str] = {}

    def choose(
        self, label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str
    ) -> T:
        """One of the options. `key` is its name in an address."""
        self.made[label] = name(options[0])
        return options[0]

    def flag(self, label: str, key: str) -> bool:
        """A switch that is off at first."""
        return False


@dataclass(frozen=True)
class Scene:
    """One plot of one config, which has results. `index` is its place among the config's plots."""

    connection: Connection
    review: Review
    plot: Plot
    index: int
    choices: Choices

    @property
    def variant(self) -> Variant:
        """The config, with its runs and results."""
        return self.review.variant

    @property
    def methods(self) -> list[str]:
        """The plot's, or else all in the order of the headlines. Oracles go last."""
        ranked = [sample["method"] for sample in self.review.headlines]
        every = sorted({row["method"] for row in self.variant.results})
        return sorted(dict.fromkeys(self.plot.methods or [*ranked, *every]), key=self.is_oracle)

    @property
    def source(self) -> str:
        """The name of its data."""
        return labels.data_of([self.variant])

    @property
    def runs(self) -> dict[int, Row]:
        """Those that count, in the order of their seeds."""
        counted = (run for run in self.variant.runs if run["counts"])
        return {run["seed"]: run for run in sorted(counted, key=lambda run: run["seed"])}

    def chosen_run(self, key: str = "seed") -> Row:
        """The run of a chosen seed."""
        return self.runs[self.choices.choose("Seed", key, list(self.runs))]

    def kept(self, run: Row, artifact: str = "") -> bool:
        """Whether a run has an artifact of the plot's split: the plot's own, unless named."""
        return self._file(artifact) in run_files.latest(self.connection, run["id"])

    def bundle(self, run: Row, artifact: str = "") -> Bundle:
        """That artifact's arrays."""
        content = run_files.read(self.connection, run["id"], name := self._file(artifact))
        with unreadable(f"The artifact {name!r}", "a Bundle"):
            return Bundle.from_bytes(content)

    def is_oracle(self, method: str) -> bool:
        """Whether the method read a privileged channel."""
        return method in self._oracles

    def label(self, method: str) -> str:
        """A method's name as it is shown: an oracle's says so."""
        return labels.method({"method": method, "oracle": self.is_oracle(method)})

    @cached_property
    def _oracles(self) -> set[str]:
        return {row["method"] for row in self.variant.results if row["oracle"]}

    def _file(self, artifact: str) -> str:
        return of_split(artifact or self.plot.artifact, self.plot.split)
