"""From a scorer of branches to an experiment, with the plots that all such tests have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...contract.experiment import Context, Experiment, Headline
from ...contract.plots import Plot
from ...contract.records import Record
from ..declaring import on_episodes
from ..held_out import on_each_test_split
from .config import BranchesConfig
from .scorer import BranchScorer, C


def on_branches(*, scorer: type[BranchScorer[C]], **declared: Any) -> Experiment[C]:
    """A test on episodes with several sensors. The keywords are those of `on_episodes`."""

    def run(config: C, context: Context) -> Iterator[Record]:
        from . import running  # only now, since it needs torch

        return running.run(scorer, config, context)

    test = on_episodes(scorer=scorer, worlds=("episodes", "env"), **declared)
    return replace(test, run=on_each_test_split(run), rehearse=run)


def at_the_end(config: BranchesConfig, method: str, metric: str) -> Headline:
    """A result at the last step, which is what claims and the report card are about."""
    return Headline(method, metric, axis="horizon", level=config.horizon)


def plots_of_accuracy(config: BranchesConfig) -> list[Plot]:
    """Of `nmmse`: by quantity, by step and by episode."""
    return [
        Plot(
            "What each sensor is blind to",
            "by-quantity",
            "nmmse",
            "horizon",
            about="Squared error ÷ that of the population, which sees only the actions. Near 0 a "
            "method gets a quantity from that sensor, and near 1 or over it does not.",
        ),
        Plot("Error by sensor", "sweep", "nmmse", "horizon", log=True, reference=(1, "population")),
        Plot(
            "Each episode's error",
            "units",
            "nmmse",
            "horizon",
            config.horizon,
            log=True,
            about=f"At horizon {config.horizon}, divided by the population's over all windows.",
        ),
    ]
