"""The names, metrics and claim that `probe` has in every world."""

from ...contract.claims import Evidence, Finding
from ...contract.records import Metric

QUESTION = "What can a simple readout recover from a frozen representation?"
READOUTS = ("linear", "nonlinear")
OF_READOUTS = (
    Metric(
        "r2", "Variance explained on visible test frames", "higher", "variance of the test targets"
    ),
    Metric("probe_dimension", "Features that the ridge readout sees"),
    Metric("probe_strength", "The ridge strength chosen on dev"),
)


def control_of(probe: str) -> str:
    """The same readout, fitted to shuffled targets."""
    return f"{probe}-control"


def accessible(probe: str, quantity: str, run: Evidence) -> Finding:
    """Whether a readout's R² exceeds its control's by the config's margin."""
    score, control = (run.value(method, "r2", quantity) for method in (probe, control_of(probe)))
    return Finding(score - control > run.config["margin"], {"R²": score, "control": control})
