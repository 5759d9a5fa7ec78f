"""What an experiment may ask of a model. A model offers only the methods that it can answer.

Every method takes `data`, the channels in the model's budget by name. They are torch tensors for
a `torch.nn.Module` and NumPy arrays otherwise, and either kind may be returned.

A model may also have the attributes `reads` and `supervision`, lists of the channels that it
needs at test time and in training. Without them it gets the experiment's usual ones.
"""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

Data: TypeAlias = Mapping[str, Any]

# Every channel that a model may declare. One that an experiment does not have is passed over.
CHANNELS = (
    *("observations", "visible", "actions", "state", "regime"),
    *("coordinate", "programs", "forces", "responses", "states", "parameters"),
    *("recordings", "queries", "decay", "hysteresis"),
)


class Trainable(Protocol):
    """A model that worldlab trains in the run, if you give `train=True` or `model.train`."""

    def fit(self, train: Data, dev: Data) -> int | None:
        """Learn from `train`, choose on `dev`, and return the number of updates if it is known."""


class Encoder(Protocol):
    """A model that `probe` can test. A function of a batch of single frames or vectors will do."""

    def encode(self, data: Data) -> Any:
        """The latent at each step: (row, step, ...)."""


class Predictor(Protocol):
    """A model that predicts, as every test on episodes but `probe` needs.

    The attribute `predicts` is 'observations' (the default), 'state' or 'latent'. A model of
    latents has `encode` too. With `any_sensors = True` it works from any one of its sensors, as
    `sensor-consistency` and `fusion` ask it to.
    """

    def predict(self, data: Data) -> Any:
        """The steps (row, horizon, ...) after the context, or a (mean, std) pair of them.

        `observations` are (row, context, ...), and `actions` (row, context + horizon − 1, ...).
        """


class WorldModel(Encoder, Predictor, Protocol):
    """A model with every method. `permanence` prefers its `track` to its `predict`."""

    def track(self, data: Data) -> Any:
        """The state at each step (row, step, column), hidden or not, or a (mean, std) pair."""


class Executor(Protocol):
    """For `action-order` on the spring: a model that predicts the response to a program."""

    def execute(self, data: Data) -> Any:
        """Each `coordinate`'s response to each of the `programs`: (entity, program, step, 2)."""


class Compiler(Protocol):
    """A model for `sensor-consistency` and `fusion` on a sensor dataset, or on the spring."""

    def locate(self, data: Data) -> Any:
        """Each row's coordinate (row, rank). In `fusion` it may be a (mean, std) pair of them."""
