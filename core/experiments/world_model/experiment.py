"""The declaration of `world-model`."""

from pydantic import Field

from ...contract.experiment import Experiment, Generated, Preset, deferred
from ...contract.records import Metric
from ...harness.means import DATASET, PRESETS, Training
from ...worlds.point_mass.physics import World


class WorldModelConfig(Training):
    """The diagnostics queue this run themselves, from their `learned` and `world` settings."""

    updates: int = Field(default=Training().updates, ge=1)
    """Gradient updates."""
    world: World = World()
    """The point mass."""


EXPERIMENT = Experiment(
    name="world-model",
    question="Trains the recurrent model that probe, permanence and constraints test.",
    config=WorldModelConfig,
    run=deferred(f"{__package__}.pipeline"),
    metrics=[
        Metric("nll", "Negative log density of each component of the state, in nats", "lower")
    ],
    presets={name: Preset(each.config["learned"], each.seeds) for name, each in PRESETS.items()},
    data=lambda config: Generated(DATASET, config.model_dump(include={"world", "trajectories"})),
)
