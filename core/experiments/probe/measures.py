"""The names, metrics and claim that `probe` has in every world."""

from ...contract.claims import Evidence, Finding
from ...contract.experiment import Headline
from ...contract.intervals import by_unit
from ...contract.records import Metric
from ...numerics import paired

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
    return explains_more(probe, control_of(probe), quantity, run.config["margin"], run)


def explains_more(probe: str, rival: str, quantity: str, margin: float, run: Evidence) -> Finding:
    """Whether one R² exceeds another by a margin.

    The interval is that of the ratio of their errors, in which an episode's own variance cancels.
    """
    own, theirs, sizes = by_unit(run, *(Headline(each, "r2", quantity) for each in (probe, rival)))
    score, other = (run.value(each, "r2", quantity) for each in (probe, rival))
    errors = paired.of_ratio(1 - own, 1 - theirs, sizes)
    gain = paired.Interval(*((1 - other) * (1 - end) for end in (errors.high, max(errors.low, 0))))
    return Finding(gain.over(margin), {"R²": score, rival: other}, {"gain": gain})
