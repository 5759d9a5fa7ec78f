"""The declaration of `permanence`."""

from functools import partial
from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.records import Metric
from ...harness.means import PRESETS, PointMassConfig, data_source, needs
from .measures import LAST_SEEN, QUESTION, on_card, tracks

BASELINES = (LAST_SEEN, "constant-velocity", "kalman", "walls-and-actions", "oracle")
PATHS = "paths.safetensors"


class PermanenceConfig(PointMassConfig):
    """A gap is usable when the two frames before it are visible."""

    half_widths: tuple[Annotated[float, Field(gt=0, lt=0.5)], ...] = Field(
        default=(0.05, 0.1, 0.15, 0.2, 0.25), max_length=50
    )
    """The bands of the sweep, laid over one set of undriven trajectories."""
    contexts: tuple[PositiveInt, ...] = Field(default=(1, 2, 4, 8), max_length=50)
    """Frames kept before a gap, in the truncation test."""
    scenes: int = Field(default=100, ge=1, le=10_000)
    """Scenes of the identity test."""
    objects: int = Field(default=2, ge=2, le=8)
    """Alike objects in each, which pass behind the band together."""
    error_mark: float = 0.5
    """A model tracks hidden objects when its error is under this fraction of last-seen's."""
    switch_mark: float = 0.1
    """It keeps identities when under this fraction of scenes end in a switch."""

    @field_validator("half_widths", "contexts")
    @classmethod
    def _once_each(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @property
    def methods(self) -> list[str]:
        """In the order of the summary, with the oracle last."""
        return [*BASELINES[:-1], *self.models, BASELINES[-1]]


METRICS = (
    Metric("hidden_error", "Distance from the true position while hidden (m)", "lower"),
    Metric(
        "reappearance_error", "The same at the first visible step, before seeing it (m)", "lower"
    ),
    Metric(
        "final_hidden_error",
        "The same at the last hidden step of the first usable gap (m)",
        "lower",
    ),
    Metric("gap_steps", "The length of those gaps"),
    Metric("switch_rate", "Scenes in which some object is taken for another", "lower", "scenes"),
    Metric("nll", "Negative log density of the hidden position, in nats", "lower"),
    Metric("coverage_90", "Hidden coordinates inside their 90% interval", "", "coordinates"),
    Metric("step_incoherence", "Size of the second difference of the predicted path (m)"),
    Metric("memory_sensitivity", "The rise in hidden_error under a reset or a shorter context (m)"),
    Metric("trained_with_resets", "1 if the model says that its training reset its memory"),
)


def _keeps_identities(method: str, run: Evidence) -> Finding:
    rate = run.value(method, "switch_rate")
    return Finding(rate < run.config["switch_mark"], {"switch rate": rate})


def _claims(config: PermanenceConfig) -> list[Claim]:
    tests = {"tracks hidden objects": tracks, "keeps identities": _keeps_identities}
    return [
        Claim(f"{m} {does}", partial(test, m), control=m == LAST_SEEN)
        for m in config.methods[:-1]
        for does, test in tests.items()
    ]


def _headlines(config: PermanenceConfig) -> list[Headline]:
    metrics = ("hidden_error", "reappearance_error", "switch_rate", "coverage_90")
    return [Headline(method, metric) for metric in metrics for method in config.methods]


EXPERIMENT = Experiment(
    name="permanence",
    question=QUESTION,
    config=PermanenceConfig,
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets=PRESETS,
    claims=_claims,
    data=data_source,
    needs=needs,
    headlines=_headlines,
    on_card=on_card,
)
