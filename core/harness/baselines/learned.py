"""`learned`: a small recurrent network that steps the state, trained on the run's own episodes."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ...contract.records import CurvePoint
from ...models.protocols import Data
from ...models.training import (
    Autograd,
    Schedule,
    Trainer,
    load_weights,
    one_thread,
    size_of,
    tensor_for,
    weights_of,
)
from ...numerics.arrays import Array, section, sections
from ...numerics.linear import Scaler
from ..config import LEARNED, Learned
from ..harness import STATE, Harness
from .handcrafted import Fitted

_STEPS_TRAINED = 8
_DEV_WINDOWS = 1000
_CHECKS = 20


class Stepper(nn.Module):
    """Each step adds to the state a function of the state, the action and a small memory.

    The memory starts from the latent of the context. So does the state, if it is not observed.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        config: Learned,
        angular: Array,
        constants: Mapping[str, Array],
    ) -> None:
        """The `constants` are the `mean` and `scale` of the state, and the size of a `step`."""
        super().__init__()
        (history, action), embedded = sizes, len(constants["mean"])
        width, memory = config.width, config.memory
        self.encoder = nn.Sequential(nn.Linear(history, width), nn.SiLU())
        self.begin = nn.Linear(width, embedded + memory)
        self.step = nn.Sequential(
            *(nn.Linear(embedded + action + memory, width), nn.SiLU()),
            *(nn.Linear(width, width), nn.SiLU()),
            nn.Linear(width, len(angular) + memory),
        )
        self._constants = [torch.tensor(constants[k]).float() for k in ("mean", "scale", "step")]
        # Angles go last inside, as `Meanings.embedded` has them.
        self._plain, self._order = int((~angular).sum()), np.argsort(angular, kind="stable")

    def forward(self, latent: Tensor, controls: Tensor, start: Tensor | None) -> Tensor:
        """The state at the last step of the context and after each action: (row, step, column)."""
        mean, scale, step_size = (each.to(latent.device) for each in self._constants)
        point, memory = self.begin(latent).tensor_split([len(mean)], dim=1)
        state = self._off_circle(point * scale + mean) if start is None else start[:, self._order]
        states, step_size = [state], step_size[self._order]
        for action in controls.unbind(1):
            plain, angles = state[:, : self._plain], state[:, self._plain :]
            point = (torch.cat([plain, angles.cos(), angles.sin()], dim=1) - mean) / scale
            output = self.step(torch.cat([point, action, memory.tanh()], dim=1))
            change, memory = output.tensor_split([state.shape[1]], dim=1)
            states.append(state := state + change * step_size)
        return torch.stack(states, dim=1)[..., np.argsort(self._order)]

    def _off_circle(self, points: Tensor) -> Tensor:
        cosines, sines = points[:, self._plain :].tensor_split(2, dim=1)
        return torch.cat([points[:, : self._plain], torch.atan2(sines, cosines)], dim=1)


class LearnedModel(Fitted):
    """Trained on short rollouts. Dev error over its whole windows chooses the checkpoint."""

    trained_with_resets = False

    def __init__(self, harness: Harness, context: int, horizon: int, part: str = "") -> None:
        """A `part` keeps its curves, and what it resumes from, apart from another copy's."""
        super().__init__(harness, context, horizon)
        self._part = part
        self.observed = harness.sensors.show_the_state  # a noisy start it would rather infer
        self._config = config = harness.config.learned
        self.train_updates = config.updates
        self.settings = [config.model_dump(), harness.context.seed]

    @property
    def window(self) -> int:
        """Shorter where episodes hold few whole windows, or it would see only their beginnings."""
        lengths = self.harness.episodes.lengths[self.harness.splits["train"]]
        roomy = np.median(lengths) >= 2 * super().window
        return super().window if roomy else self.context + min(self.horizon, _STEPS_TRAINED)

    def train_on(self, train: Data, dev: Data) -> Iterator[CurvePoint]:
        self.standardise(train)
        config = self._config
        tables, dev_tables = self._tables(train), self._tables(dev)
        dev_tables = [each[:: max(len(each) // _DEV_WINDOWS, 1)] for each in dev_tables]
        truth = tables[-1].astype(float)
        # The loss is in units of no-change's error, as the score is.
        moved = np.sqrt((self.lifted.difference(truth[:, 1:], truth[:, :1]) ** 2).mean(axis=0))
        points = Scaler.fit(self.lifted.embedded(truth[:, 0]))
        spread = np.where(self.lifted.angular, 1, Scaler.fit(truth[:, 0]).scale)
        unit = (
            np.vstack([moved[:1], moved]) if self.observed else np.tile(spread, (len(moved) + 1, 1))
        )
        trainer = Trainer(self.harness.context, config.updates)
        self._constants = vars(points) | {"step": moved[0]}
        with trainer.seeded(LEARNED):
            network = self._build()
        weights = tensor_for(network, np.divide(1, unit, np.zeros_like(unit), where=unit > 0))
        turn = tensor_for(network, np.where(self.lifted.angular, 2 * np.pi, 0))

        def loss(history: Tensor, controls: Tensor, true: Tensor) -> Tensor:
            start = true[:, 0] if self.observed else None
            apart = network(network.encoder(history), controls, start) - true
            apart = apart - turn * (apart / (2 * np.pi)).round()
            scaled = apart * weights[: true.shape[1]]
            return nn.functional.smooth_l1_loss(scaled, torch.zeros_like(scaled), beta=0.1)

        def draw(rng: np.random.Generator, count: int) -> Iterator[list[Array]]:
            history, controls, true = tables
            for rows in rng.integers(len(true), size=(count, config.batch)):
                yield [
                    history[rows],
                    controls[rows, :_STEPS_TRAINED],
                    true[rows, : _STEPS_TRAINED + 1],
                ]

        def dev_error() -> float:
            with torch.no_grad():
                return loss(*(tensor_for(network, each) for each in dev_tables)).item()

        schedule = Schedule(config.updates, config.learning_rate, _CHECKS)
        # So small a network gains nothing from threads, and on a busy machine it waits for them.
        with one_thread():
            learner = Autograd(network, loss)
            yield from trainer.fit(LEARNED, learner, draw, dev_error, schedule, self._part)

    def arrays(self) -> dict[str, Array]:
        own = {"constants": self._constants, "weights": weights_of(self.network)}
        return super().arrays() | sections(own)

    def load(self, arrays: Mapping[str, Array]) -> None:
        super().load(arrays)
        self._constants = section(arrays, "constants")
        load_weights(self._build(), section(arrays, "weights"))
        self.size = size_of(self.network)

    def _build(self) -> Stepper:
        sizes = (len(self._history.mean), len(self._actions.mean))
        self.network = Stepper(sizes, self._config, self.lifted.angular, self._constants)
        return self.network.to(self.harness.context.device)

    def encode(self, data: Data, first: int = 0) -> Tensor:
        """From the `first` step on, the latent of the context that ends at each.

        A step of that context which is hidden, or before the beginning, is taken to be like it.
        """
        count, steps = data["actions"].shape[0], data[self.harness.sensors.names[0]].shape[1]
        rows, last = np.arange(count)[:, None, None], np.arange(first, steps)[:, None]
        ends = (last + np.arange(1 - self.context, 1)).clip(min=0)
        ends = np.where(data["visible"][rows, ends], ends, last) if "visible" in data else ends
        names = [*self.harness.sensors.names, "actions"]
        contexts = {name: np.concatenate(data[name][rows, ends]) for name in names}
        latents = self.network.encoder(tensor_for(self.network, self.history(contexts)))
        return latents.unflatten(0, (count, -1))

    def predict(self, data: Data) -> Array:
        network, start = self.network, None
        if self.observed:
            start = tensor_for(network, self.meanings.lifted(self.state(data)[:, -1]))
        controls = tensor_for(network, self.controls(data))
        points = network(self.encode(data, self.context - 1)[:, 0], controls, start)[:, 1:]
        return self.meanings.from_lifted(points.cpu().numpy())

    def _tables(self, data: Data) -> list[Array]:
        states = self.meanings.lifted(data[STATE][:, self.context - 1 :])
        return [e.astype(np.float32) for e in (self.history(data), self.controls(data), states)]
