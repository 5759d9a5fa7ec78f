"""The declaration of `probe`."""

from functools import partial

from pydantic import Field

from ...contract.claims import Claim
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.records import Metric
from ...harness.means import PRESETS, PointMassConfig, data_source, needs
from .measures import OF_READOUTS, QUESTION, READOUTS, accessible, control_of

QUANTITIES = {"position": slice(0, 2), "velocity": slice(2, 4)}


class ProbeConfig(PointMassConfig):
    """The handcrafted encoder, cos and sin of 2πx and 2πy, is always probed."""

    features: int = Field(default=64, ge=1, le=4096)
    """Fixed random features of the nonlinear readout."""
    horizon: int = Field(default=5, ge=1, le=9)
    """Steps predicted when testing whether a model uses what was probed."""
    margin: float = 0.2
    """A quantity is accessible when its R² exceeds the control's by this."""

    @property
    def probes(self) -> list[str]:
        """Each encoder's readouts; those of the handcrafted one have no prefix."""
        return [prefix + r for prefix in ["", *(f"{m}/" for m in self.models)] for r in READOUTS]


METRICS = (
    *OF_READOUTS,
    Metric(
        "removal_change", "RMS change in predicted position with the probed directions removed (m)"
    ),
    Metric("random_removal_change", "The same with as many random directions removed (m)"),
    Metric("use_ratio", "How much more the probed directions matter", "", "random_removal_change"),
    Metric("hidden_fraction", "Frames that the band hides", "", "frames"),
)


def _claims(config: ProbeConfig) -> list[Claim]:
    return [
        Claim(
            f"{probe}: {quantity} is accessible",
            partial(accessible, probe, quantity),
            # The handcrafted encoder sees one frame, which shows no velocity.
            control=probe in READOUTS and quantity == "velocity",
        )
        for probe in config.probes
        for quantity in QUANTITIES
    ]


def _headlines(config: ProbeConfig) -> list[Headline]:
    scores = [
        (m, q) for probe in config.probes for q in QUANTITIES for m in (probe, control_of(probe))
    ]
    return [
        *(Headline(method, "r2", quantity) for method, quantity in scores),
        *(
            Headline(model, "use_ratio", quantity)
            for model in config.models
            for quantity in QUANTITIES
        ),
    ]


EXPERIMENT = Experiment(
    name="probe",
    question=QUESTION,
    config=ProbeConfig,
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets=PRESETS,
    claims=_claims,
    data=data_source,
    needs=needs,
    headlines=_headlines,
    on_card=lambda config, model: (
        Headline(f"{model}/linear", "r2", "position"),
        Headline("linear", "r2", "position"),
    ),
)
