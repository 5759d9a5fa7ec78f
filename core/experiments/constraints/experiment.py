"""The declaration of `constraints`."""

from functools import partial
from typing import Literal, TypeAlias, get_args

from pydantic import Field, field_validator

from ...contract.claims import Claim
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.records import Metric
from ...harness.means import LEARNED, PRESETS, PointMassConfig, data_source, needs
from .measures import respects_energy

Regime: TypeAlias = Literal["elastic", "damped", "lossy"]

REGIMES: tuple[Regime, ...] = get_args(Regime)
TRUE_INTEGRATOR = "true-integrator"
BASELINES = (TRUE_INTEGRATOR, "linear-free", "linear-damped", "no-change")


class ConstraintsConfig(PointMassConfig):
    """Rollouts are unforced, and start from the true state."""

    regimes: tuple[Regime, ...] = Field(default=REGIMES, min_length=1)
    """Those to test, of elastic, damped and lossy."""
    damping: float = Field(default=0.9, gt=0, le=1)
    """What each step multiplies the velocity by, when damped."""
    restitution: float = Field(default=0.7, ge=0, le=1)
    """The fraction of its normal velocity that a lossy bounce keeps."""
    tolerance: float = Field(default=0.05, ge=0)
    """A rollout violates the law when its energy ratio is off by more than this."""
    violation_mark: float = 0.1
    """A model respects the law when under this fraction of rollouts violate it."""

    @field_validator("regimes")
    @classmethod
    def _in_order(cls, regimes: tuple[Regime, ...]) -> tuple[Regime, ...]:
        return tuple(regime for regime in REGIMES if regime in regimes)

    def physics(self, regime: Regime) -> tuple[float, float]:
        """The damping and restitution of a regime."""
        return (
            self.damping if regime == "damped" else 1.0,
            self.restitution if regime == "lossy" else 1.0,
        )

    @property
    def methods(self) -> list[str]:
        """In the order of the summary, with the oracle last."""
        return [*BASELINES[1:], *self.models, TRUE_INTEGRATOR]


_ENERGY = "kinetic energy at the start, floored at 1e-12"
_VARIANTS = {
    "": "",
    "projected_": ", with speed held and walls enforced",
    "noisy_start_": ", from a noisy start",
}

METRICS = (
    *(
        Metric(
            f"{v}energy_ratio_residual",
            f"|Predicted − true| last ÷ first energy{how}",
            "lower",
            _ENERGY,
        )
        for v, how in _VARIANTS.items()
    ),
    *(
        Metric(f"{v}trajectory_error", f"Mean distance from the true position (m){how}", "lower")
        for v, how in _VARIANTS.items()
    ),
    Metric("signed_energy_residual", "Predicted − true energy ratio", "", _ENERGY),
    Metric("energy_ratio", "Last ÷ first kinetic energy", "", _ENERGY),
    Metric("violation_rate", "Rollouts whose residual is over the tolerance", "lower", "rollouts"),
    Metric("wall_penetration", "How far a rollout goes beyond a wall at most (m)", "lower"),
    Metric(
        "integration_drift", "Mean distance from a path with a 256 times finer step (m)", "lower"
    ),
)


# None of these is told the regime, so in any other it is a control.
_MADE_FOR = {
    "linear-free": "elastic",
    "linear-damped": "damped",
    "no-change": "elastic",
    LEARNED: "elastic",
}


def _claims(config: ConstraintsConfig) -> list[Claim]:
    return [
        Claim(
            f"{method} respects the energy law when {regime}",
            partial(respects_energy, method, regime),
            control=regime != _MADE_FOR.get(method, regime),
        )
        for method in config.methods[:-1]
        for regime in config.regimes
    ]


def _headlines(config: ConstraintsConfig) -> list[Headline]:
    metrics = ("energy_ratio_residual", "trajectory_error")
    return [
        Headline(m, metric, regime)
        for regime in config.regimes
        for m in config.methods
        for metric in metrics
    ]


EXPERIMENT = Experiment(
    name="constraints",
    question="Do a model's rollouts obey the energy law of the regime?",
    config=ConstraintsConfig,
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets=PRESETS,
    claims=_claims,
    data=data_source,
    needs=needs,
    headlines=_headlines,
    on_card=lambda config, model: (
        Headline(model, "violation_rate", config.regimes[0]),
        Headline(BASELINES[1], "violation_rate", config.regimes[0]),
    ),
)
