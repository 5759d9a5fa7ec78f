"""The charts that an experiment declares. The dashboard and the report draw them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ..basics.errors import ExperimentError, unknown

Kind = Literal["seeds", "sweep", "units", "each-unit", "rollouts"]

SAMPLES = "/samples"


@dataclass(frozen=True)
class Plot:
    """One chart of a `metric`, or for 'rollouts', of an `artifact`.

    'seeds' marks each method's value in each seed, and 'units' in each unit; give an `axis` and a
    `level` for a metric that is on a sweep. 'each-unit' gives every unit a column with its name.
    'sweep' joins the means along the `axis`, within a band from the lowest seed to the highest.
    'rollouts' shows a Bundle whose arrays are named 'PANEL/METHOD': each is curves (example, step),
    or uint8 frames (example, step, height, width, channel). The method 'true' is what happened, and
    the label 'examples' may name each example. Frames may be of only the first few. A method's
    samples are curves (example, sample, step) named 'PANEL/METHOD/samples'.
    """

    title: str
    kind: Kind
    metric: str = ""
    axis: str = ""
    level: float | None = None
    split: str = "test"
    artifact: str = ""
    about: str = ""
    """How to read it."""
    log: bool = False
    reference: tuple[float, str] | None = None
    """A value to draw a line at, and its name."""
    methods: tuple[str, ...] = ()
    """Those that it shows. Unset: all."""

    @property
    def of_units(self) -> bool:
        """Whether it draws unit results."""
        return self.kind in ("units", "each-unit")

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ExperimentError(unknown("kind of plot", self.kind, get_args(Kind)))
        needed = {"rollouts": ["artifact"], "sweep": ["metric", "axis"]}.get(self.kind, ["metric"])
        for field in (field for field in needed if not getattr(self, field)):
            raise ExperimentError(f"The plot {self.title!r} needs its {field}.")


def usual_plots(results: Iterable[Mapping[str, Any]]) -> list[Plot]:
    """For an experiment that declares none: a chart of each metric in these result rows."""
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
    ]
