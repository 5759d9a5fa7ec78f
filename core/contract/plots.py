"""The charts that an experiment declares. The dashboard and the report draw them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from ..basics.errors import ExperimentError, unknown

OfMetric = Literal["seeds", "sweep", "units", "each-unit"]
OfArtifact = Literal["rollouts", "behind-the-band", "beliefs", "responses", "trajectories"]
Kind = Literal[OfMetric, OfArtifact, "blindness", "by-quantity", "distances", "simulator"]

SAMPLES, GOAL = "/samples", "goal"


@dataclass(frozen=True)
class Plot:
    """One chart of a `metric`, or for the kind 'rollouts', of an `artifact`.

    'seeds' marks each method's value in each seed, and 'units' in each unit; give an `axis` and a
    `level` for a metric that is on a sweep. 'each-unit' gives every unit a column with its name.
    'sweep' joins the means along the `axis`, within a band from the lowest seed to the highest.
    'rollouts' shows a Bundle whose arrays are named 'PANEL/METHOD': each is curves (example, step),
    or uint8 frames (example, step, height, width, channel). The method 'true' is what happened, or
    else 'goal' is the target. The label 'examples' may name each example, and frames may cover only
    the first few. A method's samples are curves (example, sample, step) named
    'PANEL/METHOD/samples'.

    The other kinds are pictures that belong to one built-in test each. In `level`, `reference` and
    `tolerance`, the name of a setting may stand for a number.
    """

    title: str
    kind: Kind
    metric: str = ""
    axis: str = ""
    level: float | str | None = None
    split: str = "test"
    artifact: str = ""
    about: str = ""
    """How to read it."""
    log: bool = False
    reference: tuple[float | str, str] | None = None
    """A value to draw a line at, and its name."""
    methods: tuple[str, ...] = ()
    """The methods that it shows. Unset: all."""
    label: str = ""
    """The title of the axis of values. Unset: the metric, and what it is divided by."""
    conditions: tuple[str, ...] = ()
    """The conditions that it shows together. Unset: one at a time."""
    across: str = ""
    """A setting to plot along, over the study's configs that differ only in it."""
    tolerance: float | str | None = None
    """For 'units' of a signed metric: how far a band reaches on each side of 0."""

    @property
    def of_units(self) -> bool:
        """Whether it draws unit results."""
        return self.kind in ("units", "each-unit")

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ExperimentError(unknown("kind of plot", self.kind, get_args(Kind)))
        needed = ["metric"] if self.kind in get_args(OfMetric) else []
        needed += ["artifact"] if self.kind in get_args(OfArtifact) else []
        needed += ["axis"] if self.kind == "sweep" and not self.across else []
        for field in (field for field in needed if not getattr(self, field)):
            raise ExperimentError(f"The plot {self.title!r} needs its {field}.")

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """With numbers for the names of settings. One that a run lacks draws no line or band."""

        def number(given: float | str | None) -> float | None:
            found = settings.get(given) if isinstance(given, str) else given
            return None if isinstance(found, str | list | dict) else found

        value, name = self.reference or (None, "")
        line = None if (at := number(value)) is None else (at, name)
        return replace(
            self, level=number(self.level), tolerance=number(self.tolerance), reference=line
        )


def usual_plots(results: Iterable[Mapping[str, Any]], besides: Sequence[Plot] = ()) -> list[Plot]:
    """A chart of each metric in these result rows, but for those that some plots already show."""
    shown = {(plot.metric, plot.split, plot.axis) for plot in besides if not plot.of_units}
    places = dict.fromkeys((row["metric"], row["split"], row["axis"]) for row in results)
    return [
        Plot(
            " ".join(
                filter(None, [metric, split != "test" and f"({split})", axis and f"by {axis}"])
            ),
            "sweep" if axis else "seeds",
            metric,
            axis,
            split=split,
        )
        for metric, split, axis in places
        if (metric, split, axis) not in shown
    ]
