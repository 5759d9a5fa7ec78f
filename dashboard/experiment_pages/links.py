"""The addresses of a config's own page, and of its units."""

from collections.abc import Callable

from ...core.analysis.variants import Variant
from ..components import address

_PAGES = {"action-order": "action-orders", "sensor-consistency": "sensors"} | {
    name: name
    for name in ("open-loop", "fusion", "probe", "permanence", "constraints", "intervention")
}


def of_config(variant: Variant) -> str:
    """Its experiment's page, open on it."""
    experiment = variant.keys["experiment"]
    if experiment in _PAGES:
        return address.of(_PAGES[experiment], **_chosen(variant))
    return address.of("experiment", **_chosen(variant), experiment=experiment)


def of_units(variant: Variant) -> Callable[[str], str]:
    """For a unit's name, its page."""
    return lambda unit: address.of("unit", **_chosen(variant), unit=unit)


def _chosen(variant: Variant) -> dict[str, str]:
    return {"study": variant.keys["study"], "config": variant.address}
