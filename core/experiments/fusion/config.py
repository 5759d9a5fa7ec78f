"""The settings of `fusion`."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, PositiveFloat, model_validator

from ...contract.config import Config
from ...models.config import Model
from ..action_order.config import OrderConfig

Family: TypeAlias = Literal["diagonal", "full", "point"]

SENSORS = ("decay", "hysteresis")
METHODS = (*SENSORS, "fused", "mismatched", "prior", "oracle")
BELIEFS = "beliefs.safetensors"


class Sensors(Config):
    """The settings of the two sensors that record each entity."""

    samples: int = Field(default=24, ge=2, le=500)
    """Samples in each record."""
    release: PositiveFloat = 0.05
    """Where the free decay starts. It is blind to the yield force while k × release is under it."""
    decay_step_s: PositiveFloat = Field(default=0.1, le=10)
    """Time between the free decay's samples."""
    amplitude: PositiveFloat = 0.8
    """The amplitude of the displacement that the hysteresis loop imposes."""
    period: int = Field(default=20, ge=3)
    """Samples in one loop."""
    noise: float = Field(default=0.05, ge=0, le=100)
    """The noise's standard deviation, as a fraction of the train records' RMS."""
    recordings: int = Field(default=32, ge=1, le=1024)
    """Noisy recordings of each train entity."""
    test_recordings: int = Field(default=4, ge=1, le=64)
    """Noisy recordings of each dev and test entity. Each is predicted from alone."""


class FusionConfig(Config):
    """`executor` is the config of the `action-order` run whose shared-step executor is frozen."""

    model: Model | None = None
    """Your own compiler, tested beside ours."""
    belief: Family = "full"
    """The covariance of each Gaussian factor, or no covariance at all."""
    training: Literal["joint", "separate"] = "joint"
    """Whether the fused belief is in the loss."""
    updates: int = Field(default=3000, ge=1)
    """Gradient updates for the compilers."""
    learning_rate: PositiveFloat = 1.5e-2
    """Adam's first rate."""
    mean_weight: float = Field(default=3.0, ge=0)
    """The weight of the mean's squared error beside the likelihood, which alone can settle on
    the prior."""
    memory: int = Field(default=32, ge=1, le=1024)
    """Units of each compiler's GRU."""
    batch: int = Field(default=64, ge=1, le=16_384)
    """Recordings in a batch."""
    samples: int = Field(default=64, ge=2, le=1024, multiple_of=2)
    """Draws from each belief that go through the executor."""
    sensors: Sensors = Sensors()
    """The two records."""
    executor: OrderConfig = OrderConfig()
    """Any setting of `action-order`."""

    @model_validator(mode="after")
    def _has_an_executor(self) -> Self:
        if "shared-step" not in self.executor.methods:
            raise ValueError("executor.methods must include shared-step, which fusion freezes.")
        if self.sensors.decay_step_s < self.executor.system.integrator_step_s:
            raise ValueError("sensors.decay_step_s is shorter than the simulator's own step.")
        return self
