"""The settings of `probe`, and the names of its methods."""

from typing import Any

from pydantic import Field

from ...harness.config import Learned, RolloutConfig
from ...worlds.point_mass.baselines import PHASES

RAW, CLOCK = "raw", "clock"
READOUTS = ("linear", "nonlinear")


class ProbeConfig(RolloutConfig):
    """The raw observation and the clock are always probed."""

    features: int = Field(default=64, ge=1, le=4096)
    """Fixed random features of the nonlinear readout."""
    margin: float = 0.2
    """A quantity is accessible when its R² exceeds the control's by this."""
    horizon: int = Field(default=5, ge=1, le=1000)
    """Steps predicted when testing whether a model uses what was probed."""
    windows: int = Field(default=200, ge=2, le=1_000_000)
    """The most windows on which that is tested."""
    learned: Learned = Learned(updates=0)
    """Our small model, whose latent is probed too. Unless this is set, only on the point mass."""

    def on_the_point_mass(self) -> dict[str, Any]:
        return {"quantities": ("position", "velocity"), "learned": Learned()}

    @property
    def shortest(self) -> int:
        return 1

    @property
    def conditions(self) -> list[str]:
        """What summaries show: each quantity if they are few, and else '' for their mean."""
        return list(self.quantities) if 0 < len(self.quantities) <= 3 else [""]


def probes_of(encoder: str) -> list[str]:
    """The methods that are an encoder's readouts. The handcrafted one's have no prefix."""
    return [readout if encoder == PHASES else f"{encoder}/{readout}" for readout in READOUTS]


def control_of(probe: str) -> str:
    """The same readout, fitted to shuffled targets."""
    return f"{probe}-control"
