"""The settings of `constraints`."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, field_validator, model_validator

from ...basics.dotted_keys import flatten
from ...basics.errors import InputError, UnsupportedError, unknown
from ...episodes.episode_set import EpisodeSet
from ...harness.config import RolloutConfig
from ...settings.user_code import UserCode
from ...worlds.environments import Environment

Regime: TypeAlias = Literal["elastic", "damped", "lossy"]
REGIMES: tuple[Regime, ...] = get_args(Regime)
USUAL_TOLERANCE = 0.05


class ConstraintsConfig(RolloutConfig):
    """Rollouts start from test windows, and follow their recorded actions."""

    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps in each rollout. On the point mass: `world.steps`."""
    invariant: UserCode | None = None
    """Your function from states to a number for each, such as energy. On the point mass it is
    the kinetic energy unless it is set."""
    relative: bool = False
    """Whether the invariant is an energy, whose ratio to that at the start is what is judged. On
    the point mass: true."""
    tolerance: float | None = Field(default=None, ge=0)
    """A rollout violates the law when its last residual is over this. Unset: 0.05 for a ratio,
    and otherwise 5% of the invariant's root mean square over the training steps."""
    bounds: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The least and greatest value that each of some quantities can have."""
    projection: bool = False
    """Whether to score each rollout again, with its invariant held and its bounds enforced. On the
    point mass: true."""
    violation_mark: float = 0.1
    """A model respects a law when under this fraction of rollouts violate it."""
    regimes: tuple[Regime, ...] = ()
    """For the point mass: those to test, of elastic, damped and lossy. There, unless it is set:
    all. Whatever is trained in the run is trained in the first."""
    damping: float = Field(default=0.9, gt=0, le=1)
    """What each step multiplies the velocity by, when damped."""
    restitution: float = Field(default=0.7, ge=0, le=1)
    """The fraction of its normal velocity that a lossy bounce keeps."""

    @field_validator("bounds", mode="before")
    @classmethod
    def _names_may_have_dots(cls, bounds: Any) -> Any:
        if not isinstance(bounds, Mapping):
            return bounds
        return {name: tuple(e) if isinstance(e, list) else e for name, e in flatten(bounds).items()}

    @field_validator("regimes")
    @classmethod
    def _in_order(cls, regimes: tuple[Regime, ...]) -> tuple[Regime, ...]:
        return tuple(regime for regime in REGIMES if regime in regimes)

    @model_validator(mode="after")
    def _has_a_law(self) -> Self:
        if not (self.has_invariant or self.bounds):
            raise UnsupportedError(
                "Give a law to test: invariant=module:function, such as the energy, "
                "or bounds.QUANTITY=[LOW,HIGH]."
            )
        if bool(self.regimes) != bool(self.world):
            raise ValueError("The point mass needs one of its regimes, and no other world has any.")
        if self.world and any(isinstance(each, UserCode) for each in self.shifts.values()):
            raise UnsupportedError(
                "The point mass's regimes are arguments that another factory does not take; "
                "give the shift as arguments, or name the environment with env."
            )
        for name in (name for name, (low, high) in self.bounds.items() if low > high):
            raise ValueError(f"The bounds of {name!r} must be the least value, then the greatest.")
        return self

    def on_the_point_mass(self) -> dict[str, Any]:
        assert self.world
        laws = {"relative": True, "projection": True, "regimes": REGIMES}
        usual = {"tolerance": USUAL_TOLERANCE} if "relative" not in self.model_fields_set else {}
        return laws | usual | {"horizon": self.world.steps, "quantities": ("position", "velocity")}

    @property
    def has_invariant(self) -> bool:
        """Whether there is one, the user's or the point mass's."""
        return bool(self.invariant or self.world)

    @property
    def residual(self) -> str:
        """The metric by which a violation is judged."""
        return "energy_ratio_residual" if self.relative else "invariant_residual"

    def physics(self, regime: str) -> dict[str, float]:
        """The damping and restitution of a regime."""
        return {
            "damping": self.damping if regime == "damped" else 1.0,
            "restitution": self.restitution if regime == "lossy" else 1.0,
        }

    @property
    def environment(self) -> Environment | None:
        """The point mass is unforced, in full view and free of noise, so its start is known."""
        if not ((env := super().environment) and self.world):
            return env
        bare = {"push": 0.0, "noise": 0.0, "half_width": 0.0, **self.physics(self.regimes[0])}
        return env.model_copy(update={"args": env.args | bare, "steps": self.window - 1})

    @property
    def replays(self) -> dict[str, dict[str, Any]]:
        noise = {"noise": self.world.noise} if self.world else {}
        noisy = {f"noisy {regime}": self.physics(regime) | noise for regime in self.regimes}
        return {regime: self.physics(regime) for regime in self.regimes[1:]} | noisy

    def fitted_to(self, episodes: EpisodeSet) -> Self:
        config = super().fitted_to(episodes)
        for name in (name for name in config.bounds if name not in config.quantities):
            raise InputError(f"Under bounds: {unknown('moving quantity', name, config.quantities)}")
        return config
