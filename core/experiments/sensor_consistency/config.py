"""The settings of `sensor-consistency`, and the names under which it stores its findings."""

from pydantic import Field

from ...harness.panels.config import PanelsConfig

OTHER_METHODS = (
    "cross-sensor",
    "shuffled-control",
    "coordinates",
    "population",
    "oracle",
    "executor",
)

PREDICTIONS = "predictions.safetensors"
OWN_PREDICTIONS = "own-predictions.safetensors"

# The first sensor's panel, then the second's.
ASSIGNMENTS = ("AB", "BA")


class SensorConfig(PanelsConfig):
    """Each sensor is read on each panel."""

    resamples: int = Field(default=2000, ge=100, le=100_000)
    """Draws for the permutation test and the bootstrap."""
