"""One entity of the spring: its true response to each order, and what was predicted."""

from collections.abc import Iterator

import numpy as np

from ..marks.lines import lines
from .scene import Drawn, Scene

_QUANTITIES = ("position", "velocity")
# They would be as grey as the truth.
_UNDRAWN = ("query-only", "nearest-program")


def trajectories(scene: Scene) -> Iterator[Drawn]:
    """A chart for each order. The arrays are (entity, order, step, quantity), by method."""
    stored = scene.bundle(scene.chosen_run())
    entities = stored.labels["entities"]
    row = entities.index(scene.choices.choose("Entity", "entity", entities))
    quantity = scene.choices.choose("Quantity", "quantity", _QUANTITIES)
    methods = [name for name in scene.methods if name in stored.arrays and name not in _UNDRAWN]
    paths = {scene.label(name): stored.arrays[name] for name in methods}
    paths["true"] = stored.arrays["measured"]
    grey = ["true", *map(scene.label, filter(scene.is_oracle, methods))]
    seconds = scene.variant.keys["system.step_s"] * (1 + np.arange(paths["true"].shape[2]))
    for index, order in enumerate(stored.labels["programs"]):
        at = (row, index, slice(None), _QUANTITIES.index(quantity))
        parts = [{"series": name, "x": seconds, "y": path[at]} for name, path in paths.items()]
        axes = (f"seconds after {order}", quantity)
        chart = lines(parts, axes, scene.source, grey=grey, narrow=True)
        yield Drawn(chart, [each["y"] for each in parts], part=order, narrow=True)
