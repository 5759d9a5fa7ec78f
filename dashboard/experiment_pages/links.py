"""The addresses of the experiments' pages, of a config on its page, and of its units."""

import re
from collections.abc import Mapping
from typing import Any

from ...core.analysis import labels
from ...core.analysis.card import Cell
from ...core.analysis.variants import Row, Variant
from ...core.basics.hashing import digest
from ...core.experiments import registry
from ...core.experiments.every_test.experiment import NAME as ALL
from ..components import address
from ..drawing.on_page import Opens

# The other pages, and what the server answers itself.
_TAKEN = (
    *("overview", "study", "runs", "run", "compare", "tables", "queue", "datasets", "unit"),
    *("report-card", "experiment", "static", "media", "auth", "oauth2callback"),
)
_OF_A_MARK = {"unit": "unit", "seed": "seed", "method": "method", "metric": "measure"}


def pages() -> dict[str, str]:
    """The address of each experiment's page, by its name. That of `all` is the report card.

    A plugin is not imported for this, since it may be slow or broken. Its address is its name,
    unless that cannot be one.
    """
    found: dict[str, str] = {}
    for name in (name for name in registry.names() if name != ALL):
        path = (name in registry.BUILT_IN and registry.load(name).page) or name
        free = path not in (*_TAKEN, *found.values()) and re.fullmatch(r"[a-z0-9][a-z0-9_-]*", path)
        found[name] = path if free else f"experiment-{digest(name)[:8]}"
    return found


def of_config(variant: Variant) -> str:
    """Its experiment's page, open on it."""
    if path := pages().get(experiment := variant.keys["experiment"]):
        return address.of(path, **_chosen(variant))
    return address.of("experiment", **_chosen(variant), experiment=experiment)


def of_cell(study: str, model: str, cell: Cell) -> str:
    """A study's report card, open on a cell's evidence."""
    return address.of("report-card", study=study, model=model, test=cell.title)


def of_units(variant: Variant, **usual: str) -> Opens:
    """For a unit's mark, its page: open on the mark's seed, method and measure, or the `usual`."""

    def link(mark: Mapping[str, Any]) -> str:
        own = {key: str(mark[column]) for key, column in _OF_A_MARK.items() if column in mark}
        return address.of("unit", **_chosen(variant) | usual | own)

    return link


def of_worst_unit(variant: Variant, result: Row | None = None) -> str:
    """The page of the unit, in any seed, on which a result is worst.

    With no result, or one that was not kept for each unit, it is the user's model on the first
    measure that the experiment draws by unit.
    """
    own = {"method": result["method"], "metric": labels.measure(result)} if result else {}
    return address.of("unit", **_chosen(variant), **own)


def _chosen(variant: Variant) -> dict[str, str]:
    return {"study": variant.keys["study"], "config": variant.address}
