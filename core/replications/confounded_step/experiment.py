"""The declaration of `intervention`."""

from functools import partial
from typing import Any, Literal

from pydantic import Field, field_validator

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Generated, Headline, Preset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...experiments.intervention import QUESTION
from ...models.config import Model, own_methods
from ...settings.config import Config
from ...worlds.point_mass.physics import STEP_S

BASELINES = ("observational", "randomised", "paired")


class InterventionConfig(Config):
    """u ~ N(0, 1); a = −gain·(x − 0.5) + u; Δv = (a + coupling·u)·Δt, so the true slope is Δt."""

    model: Model | None = None
    """Your own model, tested beside the others."""
    units: int = Field(default=2000, ge=50, le=100_000)
    """One-step units, split 60 / 20 / 20."""
    log: Literal["logged", "randomised"] = "logged"
    """What a model learns from if it is trained in the run: confounded actions, or random ones."""
    coupling: float = 1.0
    """How strongly the hidden disturbance, which also drives the action, moves the velocity."""
    couplings: tuple[float, ...] = Field(default=(-0.5, 0.0, 0.5, 1.0, 2.0), max_length=50)
    """The couplings of the sweep. A model that is trained is trained anew at each."""
    gain: float = 2.0
    """The policy's feedback on position."""
    shift: float = Field(default=0.5, gt=0)
    """How far an intervention moves the action."""
    noise: float = Field(default=0.0055, ge=0)
    """The standard deviation of a measured change in velocity."""
    slope_mark: float = 0.1
    """A model predicts interventions when its slope is within this fraction of the true one."""

    @field_validator("couplings")
    @classmethod
    def _once_each(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @property
    def methods(self) -> list[str]:
        """In the order of the summary, with the oracle last."""
        return [*BASELINES[:-1], *own_methods(self.model), BASELINES[-1]]


METRICS = (
    Metric("action_slope", "Predicted change in Δv for a unit change in the action (s)"),
    Metric("action_slope_se", "The paired estimate's standard error"),
    Metric(
        "r2", "Variance explained of logged outcomes", "higher", "variance of the test outcomes"
    ),
    Metric("observational_mse", "Squared error on logged outcomes", "lower"),
    Metric(
        "interventional_mse", "Squared error against the mean outcome of an imposed action", "lower"
    ),
    Metric("counterfactual_mse", "Squared error of each unit's own effect of the shift", "lower"),
)


def _predicts(method: str, run: Evidence) -> Finding:
    slope = run.value(method, "action_slope")
    return Finding(
        abs(slope / STEP_S - 1) <= run.config["slope_mark"], {"slope": slope, "true": STEP_S}
    )


_SLOPE: dict[str, Any] = {
    "metric": "action_slope",
    "label": "predicted effect of the action on Δv (s)",
    "reference": (STEP_S, "structural slope"),
}
PLOTS = (
    Plot(
        "Observational and interventional slope",
        "seeds",
        about="A hidden disturbance drives both the logged action and its outcome. paired replays "
        "each unit with the action shifted, which only a simulator can do.",
        **_SLOPE,
    ),
    Plot(
        "As the confounding grows",
        "sweep",
        axis="coupling",
        about="The regression on the log gives (1 + coupling) × the structural slope.",
        **_SLOPE,
    ),
    Plot("The fit to the log", "seeds", "observational_mse", label="squared error in Δv (m²/s²)"),
    Plot(
        "A good fit is not a good intervention",
        "seeds",
        "interventional_mse",
        label="squared error in Δv under an imposed action (m²/s²)",
        about="Under confounding, the best fit to the log mispredicts imposed actions.",
    ),
)

EXPERIMENT = Experiment(
    name="intervention",
    question=QUESTION,
    config=InterventionConfig,
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    worlds=["built-in"],
    demo={},
    plots=PLOTS,
    presets={"quick": Preset({"couplings": [0, 1, 2]}, (0, 1, 2)), "paper": Preset({}, (0, 1, 2))},
    claims=lambda config: [
        Claim(f"{m} predicts interventions", partial(_predicts, m), control=m == BASELINES[0])
        for m in config.methods[:-1]
    ],
    data=lambda config: Generated(
        "confounded-step", config.model_dump(include={"units", "coupling", "gain", "noise"})
    ),
    headlines=lambda config: [
        Headline(m, metric)
        for metric in ("action_slope", "r2", "interventional_mse")
        for m in config.methods
    ],
    on_card=lambda config, model: (
        Headline(model, "action_slope"),
        Headline("randomised", "action_slope"),
    ),
)
