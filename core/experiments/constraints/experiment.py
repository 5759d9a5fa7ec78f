"""The declaration of `constraints`, and its claims."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...contract.claims import Claim, Evidence, Finding, NotMeasuredError
from ...contract.experiment import Headline
from ...contract.intervals import by_unit
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness.config import BASELINES, ROLLOUTS
from ...harness.declaring import on_episodes
from ...models.config import own_methods
from ...numerics import paired
from ...worlds.point_mass.baselines import KALMAN, WALLS_AND_ACTIONS
from .config import ConstraintsConfig
from .scorer import LINEAR_DAMPED, LINEAR_FREE, READS_REGIME, TRUE_INTEGRATOR, Holding, condition

_ENERGY = "the energy at the start, floored at 1e-12"
_ERRORS = (
    Metric(
        "trajectory_error",
        "A quantity's mean distance from the truth, in its own units; with none named, their mean "
        "in standard deviations of training steps, or on the point mass the position's in metres",
        "lower",
    ),
    Metric("invariant_residual", "|Predicted − recorded| change in the invariant", "lower"),
    Metric("energy_ratio_residual", "|Predicted − true| last ÷ first energy", "lower", _ENERGY),
)
_AGAIN = {"projected_": "after projection", "noisy_start_": "from a noisy start"}
METRICS = (
    *_ERRORS,
    Metric("signed_invariant_residual", "Predicted − recorded change; over 0, the model gains"),
    Metric("signed_energy_residual", "Predicted − true energy ratio", "", _ENERGY),
    Metric("energy_ratio", "Last ÷ first energy", "", _ENERGY),
    Metric(
        "violation_rate", "Rollouts whose last residual is over the tolerance", "lower", "rollouts"
    ),
    Metric("tolerance", "The tolerance that was used"),
    Metric("bound_violation_rate", "Rollouts that leave a quantity's bounds", "lower", "rollouts"),
    Metric("bound_excess", "How far a rollout goes beyond a quantity's bounds at most", "lower"),
    Metric("wall_penetration", "The same for the walls of the point mass (m)", "lower"),
    *(
        Metric(prefix + each.name, f"{each.name} {how}", "lower", each.denominator)
        for prefix, how in _AGAIN.items()
        for each in _ERRORS
    ),
    Metric(
        "integration_drift", "Mean distance from a path with a 256 times finer step (m)", "lower"
    ),
    Metric(READS_REGIME, "1 if the model is told each rollout's damping and restitution"),
)
# None of these is told the regime, so in any other it is a control.
_MADE_FOR = {LINEAR_FREE: "elastic", LINEAR_DAMPED: "damped", BASELINES[0]: "elastic"}


def _respects(method: str, metric: str, condition: str, run: Evidence) -> Finding:
    """The rollouts' error stands beside their rate of violations, since rest obeys most laws."""
    rates, sizes = by_unit(run, Headline(method, metric, condition))
    found = paired.of_mean(rates, sizes)
    figures = {"violation rate": float(np.average(rates, weights=sizes))}
    with suppress(NotMeasuredError):  # as when a rollout is NaN, which is already a violation
        figures["trajectory error"] = run.value(method, "trajectory_error", condition)
    shown = paired.Interval(max(found.low, 0), min(found.high, 1))
    return Finding(found.under(run.config["violation_mark"]), figures, {"rate": shown})


def _claims(config: ConstraintsConfig) -> list[Claim]:
    first = (config.regimes or ("",))[0]
    claims = [claim for method in config.models for claim in _in_regime(config, method, first)]
    for regime in config.regimes:
        for method, own in _MADE_FOR.items():
            claims += _in_regime(config, method, regime, control=regime != own)
    # A model that cannot know that the physics has changed is not judged by it.
    for method in own_methods(config.model):
        told = partial(Evidence.has, method=method, metric=READS_REGIME)
        for regime in config.regimes[1:]:
            claims += _in_regime(config, method, regime, applies=told)
    return claims


def _in_regime(config: ConstraintsConfig, method: str, regime: str, **how: Any) -> Iterator[Claim]:
    when, law = regime and f" when {regime}", "energy law" if config.relative else "invariant"
    if config.has_invariant:
        test = partial(_respects, method, "violation_rate", regime)
        yield Claim(f"{method} respects the {law}{when}", test, **how)
    for name in config.bounds:
        test = partial(_respects, method, "bound_violation_rate", condition(regime, name))
        yield Claim(f"{method} keeps {name} within its bounds{when}", test, **how)


def _headlines(config: ConstraintsConfig) -> list[Headline]:
    of_world = (LINEAR_FREE, LINEAR_DAMPED, KALMAN, WALLS_AND_ACTIONS)
    floors = (f"{method}/floor" for method in config.models)
    methods = [*BASELINES, *of_world, *config.models, *floors, TRUE_INTEGRATOR]
    places = [(metric, "") for metric in (config.residual, "violation_rate", "trajectory_error")]
    places += [("bound_violation_rate", name) for name in config.bounds]
    return [
        Headline(method, metric, condition(regime, name))
        for regime in config.regimes or ("",)
        for metric, name in places
        for method in methods
    ]


def _on_card(config: ConstraintsConfig, model: str) -> tuple[Headline, Headline]:
    regime = (config.regimes or ("",))[0]
    place: tuple[str, str] = ("violation_rate", regime)
    if not config.has_invariant:
        place = ("bound_violation_rate", next(iter(config.bounds)))
    return Headline(model, *place), Headline(LINEAR_FREE if regime else BASELINES[0], *place)


PLOTS = (
    Plot(
        "Signed energy residuals",
        "units",
        "signed_energy_residual",
        tolerance="tolerance",
        label="predicted − true energy ratio",
        about="A mark is one episode, and the band is the tolerance. true-integrator is the "
        "simulator's own path, so its zero holds by identity.",
    ),
    Plot("Violations", "seeds", "violation_rate", reference=("violation_mark", "pass mark")),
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
    Plot("Walls", "seeds", "wall_penetration"),
    Plot(
        "But is it right?",
        "seeds",
        "trajectory_error",
        about="No-change obeys most laws by never moving, so a law alone is a weak test.",
    ),
    Plot(
        "After projection",
        "seeds",
        "projected_trajectory_error",
        about="The invariant is held and the bounds enforced, which suits only a conserved one.",
    ),
    Plot("The law after projection", "seeds", "projected_energy_ratio_residual"),
    Plot("From a noisy start", "seeds", "noisy_start_trajectory_error"),
    Plot("The law from a noisy start", "seeds", "noisy_start_energy_ratio_residual"),
    Plot("Predicted and true", "rollouts", artifact=ROLLOUTS, about="A window of each episode."),
)

EXPERIMENT = on_episodes(
    name="constraints",
    question="Do a model's rollouts obey the laws that its world does?",
    config=ConstraintsConfig,
    scorer=Holding,
    metrics=METRICS,
    claims=_claims,
    headlines=_headlines,
    plots=PLOTS,
    on_card=_on_card,
    demo={"trajectories": 200},
)
