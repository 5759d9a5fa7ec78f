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

# In the order of the report card and of the dashboard's pages.
BUILT_IN = {
    "open-loop": "open_loop.experiment",
    "probe": "probe.experiment",
    "permanence": "permanence.experiment",
    "constraints": "constraints.experiment",
    "intervention": "intervention",
    "action-order": "action_order",
    "planning": "planning.experiment",
    "fusion": "fusion.experiment",
    "sensor-consistency": "sensor_consistency.experiment",
    "all": "every_test.experiment",
}
# What runs under a test's name when no data is named: its source's own experiment.
REPLICATIONS = {
    "intervention": "confounded_step",
    "action-order": "spring",
    "fusion": "belief_fusion",
}
# What runs under a test's name on episodes, where the test itself is of sensor tables.
ON_EPISODES = {
    "fusion": "fusion.on_episodes",
    "sensor-consistency": "sensor_consistency.on_episodes",
}


@cache
def _entries() -> dict[str, EntryPoint]:
    ours = {name: _ours(name, f"experiments.{module}") for name, module in BUILT_IN.items()}
    return ours | {e.name: e for e in entry_points(group=GROUP) if e.name not in ours}


def _ours(name: str, module: str) -> EntryPoint:
    return EntryPoint(name, f"worldlab.core.{module}:EXPERIMENT", GROUP)


def names() -> list[str]:
    """Every experiment that is installed. Imports none of them."""
    return list(_entries())


def load(name: str, config: Iterable[str] = ()) -> Experiment[Any]:
    """The experiment of that name that a config with these keys, dotted or not, belongs to.

    Every stored config of a test on episodes has the key 'env', set or not.
    """
    if name not in _entries():
        raise InputError(unknown("experiment", name, names()))
    entry = _entries()[name]
    keys = {key.partition(".")[0].strip() for key in config}
    if name in ON_EPISODES and "env" in keys:
        entry = _ours(name, f"experiments.{ON_EPISODES[name]}")
    elif name in REPLICATIONS and keys.isdisjoint({"dataset", "env"}):
        entry = _ours(name, f"replications.{REPLICATIONS[name]}.experiment")
    imported_code(name)  # before the import, and before any later edit
    try:
        experiment = entry.load()
    except Exception as error:
        raise InputError(
            f"The experiment {name!r} failed to load from {entry.value}: {error!r}."
        ) from error
    if not isinstance(experiment, Experiment) or experiment.name != name:
        raise InputError(f"Expected {entry.value} to be a worldlab.Experiment named {name!r}.")
    return experiment


def under(name: str) -> list[Experiment[Any]]:
    """What runs under a name: any replication, the test itself, and any form for episodes."""
    first = [load(name)] if name in REPLICATIONS else []
    last = [load(name, ["env"])] if name in ON_EPISODES else []
    return [*first, load(name, ["dataset"]), *last]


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
