"""The declaration of `constraints` on episodes."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from ...basics.dotted_keys import flatten
from ...basics.errors import InputError, UnsupportedError, unknown
from ...contract.claims import Claim
from ...contract.experiment import Experiment, Headline, StoredDataset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...episodes.episode_set import EpisodeSet
from ...harness import config as shared
from ...harness.config import BASELINES, ROLLOUTS, WindowsConfig
from ...harness.held_out import on_each_test_split
from ...settings.user_code import UserCode
from .measures import respects


class EpisodeConstraintsConfig(WindowsConfig):
    """Rollouts start from test windows, and follow their recorded actions."""

    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps in each rollout."""
    invariant: UserCode | None = None
    """Your function from states to a number for each, such as energy."""
    tolerance: float | None = Field(default=None, ge=0)
    """A rollout violates the law when its last residual is over this, in the invariant's units.
    Unset: 5% of the invariant's root mean square over the training steps."""
    bounds: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The least and greatest value that each of some quantities can have."""
    violation_mark: float = 0.1
    """A model respects a law when under this fraction of rollouts violate it."""

    @field_validator("bounds", mode="before")
    @classmethod
    def _names_may_have_dots(cls, bounds: Any) -> Any:
        if not isinstance(bounds, Mapping):
            return bounds
        return {name: tuple(e) if isinstance(e, list) else e for name, e in flatten(bounds).items()}

    @model_validator(mode="after")
    def _has_a_law(self) -> Self:
        if not (self.invariant or self.bounds):
            raise UnsupportedError(
                "Give a law to test: invariant=module:function, such as the energy, "
                "or bounds.QUANTITY=[LOW,HIGH]."
            )
        for name in (name for name, (low, high) in self.bounds.items() if low > high):
            raise ValueError(f"The bounds of {name!r} must be the least value, then the greatest.")
        return self

    @property
    def window(self) -> int:
        return self.context + self.horizon


def prepare(
    config: EpisodeConstraintsConfig, stored: StoredDataset | None
) -> EpisodeConstraintsConfig:
    """The shared checks, and that each bound is on a quantity that is scored."""
    config = shared.prepare(config, stored)
    if isinstance(stored, EpisodeSet):
        for name in (name for name in config.bounds if name not in config.quantities):
            raise InputError(f"Under bounds: {unknown('moving quantity', name, config.quantities)}")
    return config


METRICS = (
    Metric("invariant_residual", "|Predicted − recorded| change in the invariant", "lower"),
    Metric("signed_invariant_residual", "Predicted − recorded change; over 0, the model gains"),
    Metric(
        "violation_rate", "Rollouts whose last residual is over the tolerance", "lower", "rollouts"
    ),
    Metric("tolerance", "The tolerance that was used, in the invariant's units"),
    Metric("bound_violation_rate", "Rollouts that leave a quantity's bounds", "lower", "rollouts"),
    Metric("bound_excess", "How far a rollout goes beyond a quantity's bounds at most", "lower"),
    Metric(
        "trajectory_error",
        "A quantity's mean distance from the truth, in its own units; with no condition, their "
        "mean in standard deviations of training steps",
        "lower",
    ),
    shared.TEST_EPISODES,
)


def _claims(config: EpisodeConstraintsConfig) -> list[Claim]:
    claims = []
    for method in config.models:
        if config.invariant:
            claims.append(Claim(f"{method} respects the invariant", partial(respects, method, "")))
        for name in config.bounds:
            test = partial(respects, method, name, metric="bound_violation_rate")
            claims.append(Claim(f"{method} keeps {name} within its bounds", test))
    return claims


def _headlines(config: EpisodeConstraintsConfig) -> list[Headline]:
    methods = [*BASELINES, *config.models, *(f"{m}/floor" for m in config.models)]
    places = [(m, "") for m in ("invariant_residual", "violation_rate", "trajectory_error")]
    places += [("bound_violation_rate", name) for name in config.bounds]
    return [
        Headline(method, metric, condition) for metric, condition in places for method in methods
    ]


def _on_card(config: EpisodeConstraintsConfig, model: str) -> tuple[Headline, Headline]:
    place = ("violation_rate", "")
    if not config.invariant:
        place = ("bound_violation_rate", next(iter(config.bounds)))
    return Headline(model, *place), Headline(BASELINES[0], *place)


PLOTS = (
    Plot(
        "Does the invariant drift?",
        "sweep",
        "signed_invariant_residual",
        "horizon",
        reference=(0, "as recorded"),
        about="Its predicted change less its recorded change, which holds for a driven system too.",
    ),
    Plot("The size of the residual", "sweep", "invariant_residual", "horizon", log=True),
    Plot("Each episode", "units", "invariant_residual", log=True, about="At the last step."),
    Plot("Bounds", "seeds", "bound_violation_rate"),
    Plot(
        "But is it right?",
        "seeds",
        "trajectory_error",
        about="No-change obeys most laws by never moving, so a law alone is a weak test.",
    ),
    Plot("Predicted and true", "rollouts", artifact=ROLLOUTS, about="A window of each episode."),
)

EXPERIMENT = Experiment(
    name="constraints",
    question="Do a model's rollouts obey the laws that the recordings do?",
    config=EpisodeConstraintsConfig,
    run=on_each_test_split(f"{__package__}.episodes_pipeline"),
    rehearse=deferred(f"{__package__}.episodes_pipeline"),
    metrics=METRICS,
    presets=shared.PRESETS,
    claims=_claims,
    protocol=shared.PROTOCOL,
    data=shared.data_source,
    prepare=prepare,
    remarks=shared.remarks,
    headlines=_headlines,
    plots=PLOTS,
    on_card=_on_card,
)
