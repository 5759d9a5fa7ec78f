"""The settings of `planning`."""

from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, model_validator

from ...harness.replay.config import ReplayConfig
from ...settings.config import as_tuple
from ...settings.user_code import UserCode

IDLE, RANDOM = "idle", "random"

Bound: TypeAlias = FiniteFloat | tuple[FiniteFloat, ...]


class PlanningConfig(ReplayConfig):
    """A trial replays a test episode to some step. Its goal is where the recording went next."""

    windows: int = Field(default=50, ge=2, le=100_000)
    """The most trials. With `reward`, each test episode gives one."""
    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps from a trial's start to its goal. With `reward`, the steps of a plan."""
    replan: Annotated[tuple[PositiveInt, ...], BeforeValidator(as_tuple)] = Field(
        default=(4, 16), min_length=1
    )
    """The actions that are taken before it plans again. Each is a level of the results, and is
    cut to `horizon`. The claims and the report card are about the least. With `reward`: 4."""
    goal_tolerance: float = Field(default=0.1, gt=0)
    """A trial succeeds if it ends within so many standard deviations of its goal."""
    reward: UserCode | None = None
    """A function to plan for in place of a goal: from states, and the actions that led to them,
    to a number for each."""
    episode_steps: int | None = Field(default=None, ge=1, le=100_000)
    """With `reward`, the most steps of the environment in an episode. Unset: its own time limit,
    or else `env.steps`."""
    action_range: tuple[Bound, Bound] | None = None
    """The least and the greatest action, each as one number or as a list of them. Unset: the
    bounds of the action space."""
    candidates: int = Field(default=128, ge=2, le=100_000)
    """Plans that the cross-entropy method tries in each round."""
    elites: int = Field(default=16, ge=1)
    """The best of them, around which the next round's are drawn."""
    rounds: int = Field(default=4, ge=1, le=1000)
    """Rounds for each plan."""
    planner: UserCode | None = None
    """A function of your own, in place of the cross-entropy method."""
    samples: int = Field(default=4, ge=2, le=1000)
    """Futures drawn for each candidate, from a model that samples."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.elites >= self.candidates:
            raise ValueError(
                f"elites must be fewer than candidates, but they are {self.elites} and "
                f"{self.candidates}."
            )
        if self.episode_steps and not self.reward:
            raise ValueError("episode_steps is for a reward; a goal is horizon steps away.")
        # A reward goes on past the horizon, so a plan that is followed to its end runs blind.
        usual = self.reward and "replan" not in self.model_fields_set
        levels = self.replan[:1] if usual else self.replan
        vars(self)["replan"] = tuple(sorted({min(each, self.horizon) for each in levels}))
        return self

    def on_the_point_mass(self) -> dict[str, Any]:
        """From two noisy positions, the error in a speed moves the mass as far as actions do."""
        return super().on_the_point_mass() | {"context": 4}

    @property
    def window(self) -> int:
        return self.context + self.horizon


def too_near(size: float, least: float) -> str:
    """Why goals that idle comes so near to cannot be judged."""
    return (
        f"doing nothing ends {size:.2g} standard deviations from the goals, under least_effect = "
        f"{least:g}, so they need no plan"
    )
