"""Experiments by name: ours, and those that installed packages offer as entry points."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ..basics.errors import InputError, unknown
from ..contract.experiment import Experiment
from ..settings.source_digest import package_digest

GROUP = "worldlab.experiments"
UNREADABLE = "unreadable"

BUILT_IN = {
    "sensor-consistency": "worldlab.core.experiments.sensor_consistency.experiment:EXPERIMENT",
    "action-order": "worldlab.core.replications.spring.experiment:EXPERIMENT",
    "fusion": "worldlab.core.replications.belief_fusion.experiment:EXPERIMENT",
    "open-loop": "worldlab.core.experiments.open_loop.experiment:EXPERIMENT",
    "probe": "worldlab.core.experiments.probe.experiment:EXPERIMENT",
    "permanence": "worldlab.core.experiments.permanence.experiment:EXPERIMENT",
    "constraints": "worldlab.core.experiments.constraints.experiment:EXPERIMENT",
    "intervention": "worldlab.core.replications.confounded_step.experiment:EXPERIMENT",
    "all": "worldlab.core.experiments.every_test.experiment:EXPERIMENT",
    "world-model": "worldlab.core.experiments.world_model.experiment:EXPERIMENT",
}


@cache
def _entries() -> dict[str, EntryPoint]:
    ours = {name: EntryPoint(name, value, GROUP) for name, value in BUILT_IN.items()}
    return ours | {e.name: e for e in entry_points(group=GROUP) if e.name not in ours}


def names() -> list[str]:
    """Every experiment that is installed. Imports none of them."""
    return list(_entries())


def load(name: str, config: Iterable[str] = ()) -> Experiment[Any]:
    """The experiment of that name, in the form that a config with these keys belongs to."""
    if name not in _entries():
        raise InputError(unknown("experiment", name, names()))
    entry = _entries()[name]
    imported_code(name)  # before the import, and before any later edit
    try:
        experiment = entry.load()
    except Exception as error:
        raise InputError(
            f"The experiment {name!r} failed to load from {entry.value}: {error!r}."
        ) from error
    if not isinstance(experiment, Experiment) or experiment.name != name:
        raise InputError(f"Expected {entry.value} to be a worldlab.Experiment named {name!r}.")
    return experiment.form(config)


def code_on_disk(name: str) -> str | None:
    """A digest of the source of someone's own experiment. Ours have a `protocol` instead."""
    if name in BUILT_IN or name not in _entries():
        return None
    try:
        return package_digest(_entries()[name].module)[:12]
    except InputError:
        return UNREADABLE


@cache
def imported_code(name: str) -> str | None:
    """The same digest as it was when this process imported the experiment, and so what it runs."""
    return code_on_disk(name)


def meanings(name: str, config: Iterable[str] = ()) -> dict[str, str]:
    """What each of an experiment's metrics is, in its own order; none if it cannot be loaded."""
    try:
        return {metric.name: metric.meaning for metric in load(name, config).metrics}
    except InputError:
        return {}
