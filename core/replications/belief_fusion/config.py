"""The settings of `fusion`."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, PositiveFloat, model_validator

from ...models.config import Model
from ...settings.config import Config
from ...worlds.elastoplastic_sensors import Sensors
from ..spring.config import OrderConfig

Family: TypeAlias = Literal["diagonal", "full", "point"]

SENSORS = ("decay", "hysteresis")
METHODS = (*SENSORS, "fused", "mismatched", "prior", "oracle")
BELIEFS = "beliefs.safetensors"


class FusionConfig(Config):
    """`executor` is the config of the `action-order` run that trained the frozen executor."""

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
    frozen: Literal["shared-step", "shared-ode"] = "shared-ode"
    """Which of that run's executors the beliefs go through."""

    @model_validator(mode="after")
    def _has_an_executor(self) -> Self:
        if self.frozen not in self.executor.methods:
            raise ValueError(
                f"executor.methods must include {self.frozen}, or `frozen` must name another."
            )
        if self.sensors.decay_step_s < self.executor.system.integrator_step_s:
            raise ValueError("sensors.decay_step_s is shorter than the simulator's own step.")
        return self
