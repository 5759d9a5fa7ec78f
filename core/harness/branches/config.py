"""The settings of a test of several sensors on episodes, and the names of its methods."""

from typing import Self

from pydantic import model_validator

from ...basics.errors import UnsupportedError, listing
from ...contract.claims import Evidence
from ...episodes.episode_set import EpisodeSet
from ...worlds.collecting import BesidePixels
from ...worlds.environments import Environment
from ..config import BASELINES, RolloutConfig

LINEAR, POPULATION, SHUFFLED = BASELINES[2], "population", "shuffled-control"
AVERAGED, MISMATCHED = "averaged", "mismatched"


class BranchesConfig(RolloutConfig):
    """With `pixels`, an environment's frames are a sensor beside its observation."""

    @model_validator(mode="after")
    def _names_its_data(self) -> Self:
        if self.world:
            raise ValueError("The point mass has one sensor, so name a dataset or an env.")
        return self

    @property
    def environment(self) -> Environment | None:
        return self.env and BesidePixels.model_construct(**dict(self.env))

    @property
    def methods(self) -> list[str]:
        """Those that have a branch for each sensor, with the user's model first."""
        return [*reversed(self.models), LINEAR]

    def branches_of(self, method: str) -> list[str]:
        """Their names. Those in an environment are known beforehand only if `sensors` is set."""
        return [f"{method}/{sensor}" for sensor in self.sensors]

    def fitted_to(self, episodes: EpisodeSet) -> Self:
        fitted = super().fitted_to(episodes)
        if len(fitted.sensors) < 2:
            advice = "a Dict observation, or set pixels=true" if self.env else "a dataset of more"
            advice = "more under sensors" if len(episodes.sensors) > 1 else advice
            raise UnsupportedError(
                f"It needs two sensors, but has only {listing(fitted.sensors)} of "
                f"{episodes.name}; give {advice}."
            )
        for name in {AVERAGED, MISMATCHED}.intersection(fitted.sensors):
            raise UnsupportedError(
                f"A method is called {name!r}, so give that sensor another name."
            )
        return fitted


def branches_in(run: Evidence, method: str) -> list[str]:
    """The names of a method's branches, as a run has them."""
    joined = {f"{method}/{AVERAGED}", f"{method}/{MISMATCHED}"}
    return [each for each in run.methods if each.startswith(f"{method}/") and each not in joined]
