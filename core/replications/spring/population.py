"""The entities, their split, their simulated responses and their chart."""

from collections.abc import Sequence

import numpy as np

from ...numerics.arrays import Array
from ...numerics.linear import PrincipalComponents, Scaler
from ...worlds.elastoplastic import PARAMETERS
from .config import NEAREST_PROGRAMS, OrderConfig

POPULATIONS = {
    "fit": "train entities under the fitting programs",
    "dev": "dev entities under the dev programs",
    "test": "test entities under AB and BA",
    "all": "all entities",
}


class Population:
    """All that the simulator knows. Methods get parts of it through channels."""

    def __init__(self, config: OrderConfig) -> None:
        self.system, self.programs = config.system, config.programs
        self.entities = self.system.entities()
        order = np.random.default_rng(config.split_seed).permutation(len(self.entities))
        held = round(len(order) / 5)
        self.split = dict(zip(self.programs, np.split(order, [-2 * held, -held]), strict=True))
        words = sorted({"A", "B", *NEAREST_PROGRAMS}.union(*self.programs.values()))
        self.states = dict(zip(words, self.system.simulate(self.entities, *words), strict=True))
        """For each program, every entity's (x, v, slider) at each model step."""

        fitting = self.responses(config.fit_programs)
        self.scaler = Scaler.fit(fitting[self.split["fit"]])
        self.chart = PrincipalComponents.fit(self.scaler(fitting[self.split["fit"]]), config.rank)
        self.coordinates = self.chart.project(self.scaler(fitting))

    def responses(self, programs: Sequence[str]) -> Array:
        """(entity, program, step, 2) for every entity."""
        return np.stack([self.system.response(self.states[each]) for each in programs], axis=1)

    def measured(self, split: str) -> Array:
        """A split's entities' responses to that split's programs."""
        return self.responses(self.programs[split])[self.split[split]]

    def typical(self, split: str) -> Array:
        """The train entities' mean response to a split's programs: (program, step, 2)."""
        return self.responses(self.programs[split])[self.split["fit"]].mean(axis=0)

    def by_split(self, values: Array) -> dict[str, Array]:
        """Rows of an array over every entity, by split."""
        return {split: values[members] for split, members in self.split.items()}

    def names(self, split: str) -> list[str]:
        """Such as '017 k=3 c=1.76 yield_force=1.4'."""
        return [self._name(index) for index in self.split[split]]

    def _name(self, index: int) -> str:
        parameters = zip(PARAMETERS, self.entities[index], strict=True)
        return " ".join([f"{index:03}", *(f"{name}={value:.3g}" for name, value in parameters)])


def padded(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Arrays stacked on `axis`, with zeros added along the axis after it to even their lengths."""
    longest = max(array.shape[axis] for array in arrays)
    widths = [
        [(0, longest - size if i == axis else 0) for i, size in enumerate(a.shape)] for a in arrays
    ]
    return np.stack([np.pad(a, width) for a, width in zip(arrays, widths, strict=True)], axis)
