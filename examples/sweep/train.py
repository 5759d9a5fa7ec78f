"""Learn a pendulum's next state with Hydra and Lightning, and film the model beside the truth."""

from collections.abc import Callable

import hydra
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from omegaconf import DictConfig
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import worldlab


def swing(state: Tensor) -> Tensor:
    """The true angle and speed a tenth of a second later."""
    angle, speed = state.unbind(-1)
    speed = speed - 0.4 * torch.sin(angle)
    return torch.stack([angle + 0.1 * speed, speed], -1)


def transitions(size: int) -> DataLoader:
    states = (torch.rand(size, 2) - 0.5) * torch.tensor([5.0, 8.0])
    return DataLoader(TensorDataset(states, swing(states)), batch_size=128)


class Model(lightning.LightningModule):
    def __init__(self, width: int, lr: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.change = nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, state: Tensor) -> Tensor:
        return state + self.change(state)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        self.log("train/loss", loss := nn.functional.mse_loss(self(batch[0]), batch[1]))
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("val/loss", nn.functional.mse_loss(self(batch[0]), batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.hparams["lr"])


def film(step: Callable[[Tensor], Tensor]) -> Tensor:
    """The bob over six seconds, as (time, height, width)."""
    state, frames, across = torch.tensor([2.0, 0.0]), [], torch.linspace(-1.3, 1.3, 96)
    for _ in range(60):
        x, y = across - state[0].sin(), across[:, None] - state[0].cos()
        frames.append((x**2 + y**2 < 0.04).float())
        state = step(state)
    return torch.stack(frames)


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config: DictConfig) -> None:
    lightning.seed_everything(config.seed)
    logger = worldlab.LightningLogger("widths", config)
    best = ModelCheckpoint(monitor="val/loss")
    trainer = lightning.Trainer(
        logger=logger, callbacks=[best], max_epochs=config.epochs, log_every_n_steps=4
    )
    trainer.fit(Model(config.width, config.lr), transitions(1024), transitions(256))

    model, run = Model.load_from_checkpoint(best.best_model_path, "cpu"), logger.experiment
    with torch.no_grad():
        states, following = transitions(1024).dataset[:]
        run.result("mse", nn.functional.mse_loss(model(states), following), better="lower")
        truth, predicted = film(swing), film(model)
    frames = torch.stack([predicted, truth, truth], dim=-1)
    run.log({"rollout": worldlab.Video(frames, "red: predicted; cyan: true")}, trainer.global_step)


if __name__ == "__main__":
    main()
