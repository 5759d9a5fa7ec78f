"""A run's harness with only some of its sensors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...basics.errors import UnsupportedError, listing
from ...contract.budget import Inputs
from ...numerics.arrays import Array
from ..episode_splits import Windows
from ..harness import Harness

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest


@dataclass(frozen=True, kw_only=True)
class Mismatched(Windows):
    """Windows in which one `sensor` shows the `borrowed` rows in place of their own."""

    sensor: str
    borrowed: Array


class Branch(Harness):
    """It holds no other sensor, so none can reach a model, a baseline or a readout through it.

    A sensor goes by its own name even when it is alone.
    """

    def __init__(self, whole: Harness, sensors: Sequence[str]) -> None:
        vars(self).update(vars(whole))
        self.config = whole.config.model_copy(update={"sensors": tuple(sensors)})
        self.sensors, self.channels = whole.sensors.only(sensors), list(sensors)
        self._absent = set(whole.sensors.names) - set(sensors)
        self.sole = sensors[0] if len(sensors) == 1 else ""
        """The sensor that its methods read, if that is just one."""

    def named(self, method: str) -> str:
        """The name of a method that has these sensors."""
        return f"{method}/{self.sole}" if self.sole else method

    def as_channels(self, names: Sequence[str]) -> set[str]:
        return super().as_channels(names) - self._absent

    def grant(self, subject: "ModelUnderTest", reads: Collection[str]) -> None:
        super().grant(subject, reads)
        if unread := set(self.channels) - set(self.sensors_of(subject.name)):
            raise UnsupportedError(
                f"{subject.name} does not list {listing(sorted(unread))} in its reads; add it "
                "there, or set sensors to those that it takes."
            )

    def seed(self, subject: "ModelUnderTest") -> None:
        """Each branch has noise of its own, or those that sample would agree by sharing it."""
        subject.generators.seed(int(self.rng(self.named("samples")).integers(2**32)))

    def hand(self, method: str, shown: Windows, layout: str, split: str = "test") -> Inputs:
        handed = super().hand(method, shown, layout, split)
        budget, alias = self.context.channels.budgets[method], {"observations"} - {*self.channels}
        arrays = {name: array for name, array in handed.items() if name not in alias}
        absent = {*self._absent, *self.channels} - set(arrays)
        return Inputs(method, split, arrays, budget.supervision - budget.reads, absent)

    def _sensor(self, name: str, shown: Windows, layout: str, some: Any) -> Array:
        if isinstance(shown, Mismatched) and shown.sensor == name:
            shown = replace(shown, rows=shown.borrowed)
        return super()._sensor(name, shown, layout, some)


class Shuffled(Branch):
    """Its sensor has lost its link to the windows, in fitting and in the test alike."""

    def _sensor(self, name: str, shown: Windows, layout: str, some: Any) -> Array:
        rows = self.rng("shuffle").permutation(shown.rows)
        return super()._sensor(name, replace(shown, rows=rows), layout, some)
