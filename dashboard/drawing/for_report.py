"""Declared plots in the form that the report asks for, until it takes `declared.figures`."""

from typing import Self

from sqlalchemy import Connection

from ...core.analysis.variants import Variant
from ...core.analysis.verdicts import Review
from ...core.contract.plots import Plot
from ...core.numerics.arrays import Array
from . import declared
from .pictures.scene import Choices, Drawn, Film, Scene
from .rollouts import KeptRollouts


def _scene(connection: Connection, variant: Variant, plot: Plot) -> Scene:
    return Scene(connection, Review(variant, "", [], []), plot, 0, Choices())


def conditions(connection: Connection, variant: Variant, plot: Plot) -> list[str]:
    """Those under which the variant has the plot's metric."""
    return declared.conditions(_scene(connection, variant, plot)) or [""]


def draw(connection: Connection, variant: Variant, plot: Plot, condition: str) -> Drawn | None:
    """The plot's first chart."""
    found = declared.draw(_scene(connection, variant, plot), [condition])
    return next((each for each in found if isinstance(each, Drawn)), None)


class Rollouts(KeptRollouts):
    """By panel."""

    @classmethod
    def of_run(cls, connection: Connection, variant: Variant, run: int, name: str) -> Self | None:
        """None if it holds no example."""
        found = cls(_scene(connection, variant, Plot("", "rollouts", artifact=name)), {"id": run})
        return found if found.examples else None

    def chart(self, panel: str, example: int) -> Drawn:
        """A panel of curves."""
        return self._chart(panel, example)

    def films(self, panel: str, example: int) -> dict[str, Array]:
        """A panel of frames."""
        films = (each for each in self.drawn(example) if isinstance(each, Film))
        return next(dict(each.frames) for each in films if each.part == panel)
