"""The figures that a study's experiments declare, as files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.verdicts import Review
from ...core.contract.plots import Plot
from ..drawing import for_report as results
from ..drawing.export import pictures
from ..drawing.for_report import Rollouts
from ..drawing.rollouts import animation
from .contents import file_stem

MOST_CONFIGS = 6

_MOST_CONDITIONS = 3
_WIDTH = 560


@dataclass(frozen=True)
class Figure:
    """`files` has the picture in each format, by suffix."""

    name: str
    title: str
    about: str
    files: dict[str, bytes]


def figures(connection: Connection, reviews: Sequence[Review]) -> list[Figure]:
    """Each plot of the first few configs. Rollouts are the first example of the first seed."""
    found = []
    declaring = [each for each in reviews if each.declares_plots and each.variant.results]
    for chosen in declaring[:MOST_CONFIGS]:
        keys = chosen.variant.keys
        for index, plot in enumerate(chosen.plots, 1):
            for place, (part, files) in enumerate(_pictures(connection, chosen, plot), 1):
                words = " ".join([keys["experiment"], plot.title, part])
                name = f"{file_stem(words)}-{keys['config']}-{index}-{place}"
                about = " · ".join(filter(None, [plot.title, part, chosen.label]))
                found.append(Figure(name, f"{keys['experiment']}: {about}", plot.about, files))
    return found


def _pictures(
    connection: Connection, chosen: Review, plot: Plot
) -> Iterator[tuple[str, dict[str, bytes]]]:
    variant = chosen.variant
    if plot.kind != "rollouts":
        conditions = results.conditions(connection, variant, plot)
        many = len(conditions) > _MOST_CONDITIONS and "" in conditions
        for condition in conditions[: 1 if many else _MOST_CONDITIONS]:
            if drawn := results.draw(connection, variant, plot, condition):
                omitted = labels.not_drawn(drawn.values, log=drawn.log)
                yield condition, pictures(drawn.chart, _WIDTH, omitted)
        return
    _, run = min((run["seed"], run["id"]) for run in variant.runs if run["counts"])
    if rollouts := Rollouts.of_run(connection, variant, run, plot.artifact):
        for panel in rollouts.frames:
            films = rollouts.films(panel, 0)
            yield f"{panel}: {' | '.join(films)}", {"gif": animation(films)}
        for panel in list(rollouts.curves)[:_MOST_CONDITIONS]:
            yield panel, pictures(rollouts.chart(panel, 0).chart, _WIDTH)
