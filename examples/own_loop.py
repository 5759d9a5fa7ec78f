"""Two small world models, trained in a plain loop and evaluated by the runs that train them.

python own_loop.py DATASET [UPDATES]

The dataset must have splits, and observe its state as one vector.
"""

import io
import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

import worldlab

Data = Mapping[str, Tensor]

CONTEXT, WINDOW = 2, 10


def layers(inputs: int, width: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class Model(nn.Module):
    """What both have: the scales of the training data, and angles as their cosine and sine."""

    def __init__(self, angles: list[bool]) -> None:
        super().__init__()
        self.angles, self.features = torch.tensor(angles), len(angles) + sum(angles)
        self.register_buffer("scale", torch.ones(self.features))
        self.register_buffer("step", torch.ones(len(angles)))

    def measure(self, data: Data) -> None:
        self.scale *= self.seen(data["observations"]).std(dim=(0, 1))
        self.step *= data["observations"].diff(dim=1).std(dim=(0, 1))

    def seen(self, observations: Tensor) -> Tensor:
        plain, angles = observations[..., ~self.angles], observations[..., self.angles]
        return torch.cat([plain, angles.cos(), angles.sin()], dim=-1) / self.scale


class Recurrent(Model):
    """A GRU that draws each step's change from a Gaussian, and goes on from what it drew."""

    def __init__(self, angles: list[bool], actions: int, width: int) -> None:
        super().__init__(angles)
        self.memory = nn.GRU(self.features + actions, width, batch_first=True)
        self.head = layers(width, width, 2 * len(angles))

    def change(self, observations: Tensor, actions: Tensor, memory: Tensor | None) -> Any:
        hidden, memory = self.memory(torch.cat([self.seen(observations), actions], dim=-1), memory)
        mean, spread = self.head(hidden).chunk(2, dim=-1)
        return mean * self.step, (nn.functional.softplus(spread) + 0.001) * self.step, memory

    def predict(self, data: Data) -> Tensor:
        latest, memory, steps = data["observations"], None, []
        context = latest.shape[1]
        for actions in data["actions"].tensor_split(
            list(range(context, data["actions"].shape[1])), 1
        ):
            mean, std, memory = self.change(latest, actions, memory)
            steps.append(latest := (latest + mean + std * torch.randn_like(std))[:, -1:])
        return torch.cat(steps, dim=1)

    def loss(self, data: Data) -> Tensor:
        mean, std, _ = self.change(data["observations"][:, :-1], data["actions"], None)
        return (
            -torch.distributions.Normal(mean, std).log_prob(data["observations"].diff(dim=1)).mean()
        )


class Latent(Model):
    """Steps an encoding forward. Its decoder serves only to train it."""

    predicts, size = "latent", 16

    def __init__(self, angles: list[bool], actions: int, width: int) -> None:
        super().__init__(angles)
        self.encoder = layers(self.features, width, self.size)
        self.change = layers(self.size + actions, width, self.size)
        self.decoder = nn.Linear(self.size, self.features)

    def encode(self, data: Data) -> Tensor:
        return self.encoder(self.seen(data["observations"]))

    def predict(self, data: Data) -> Tensor:
        latents = [self.encode(data)[:, -1]]
        for action in data["actions"][:, data["observations"].shape[1] - 1 :].unbind(1):
            latents.append(latents[-1] + self.change(torch.cat([latents[-1], action], dim=1)))
        return torch.stack(latents[1:], dim=1)

    def loss(self, data: Data) -> Tensor:
        context = {**data, "observations": data["observations"][:, :CONTEXT]}
        latents = torch.cat([self.encode(context), self.predict(context)], dim=1)
        return (self.decoder(latents) - self.seen(data["observations"])).square().mean()


def build(config: Mapping[str, Any]) -> Model:
    kind = {"recurrent": Recurrent, "latent": Latent}[config["kind"]]
    return kind(config["angles"], config["actions"], config["width"])


def train(dataset: str, kind: str, seed: int, updates: int) -> None:
    episodes = worldlab.open().episodes(dataset, split="train")
    windows = episodes.windows(WINDOW)
    angles = [
        name in episodes.angles for name, each in episodes.state.items() for _ in each[0].flat
    ]
    config = {"kind": kind, "width": 64, "updates": updates}
    config |= {"angles": angles, "actions": windows[0]["actions"].shape[1]}

    def batch(rows: Tensor) -> Data:
        return {name: torch.as_tensor(each) for name, each in windows[rows].items()}

    with worldlab.track(
        f"train-{dataset}", config, seed=seed, dataset=dataset, synthetic=episodes.synthetic
    ) as run:
        torch.manual_seed(seed)
        model = build(config)
        model.measure(batch(torch.arange(len(windows))))
        optimiser = torch.optim.Adam(model.parameters(), 0.005)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
        for step in range(1, updates + 1):
            optimiser.zero_grad()
            (loss := model.loss(batch(torch.randint(len(windows), (128,))))).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            schedule.step()
            if step % max(updates // 6, 1) == 0:
                run.log({"loss": loss}, step)
                run.evaluate("open-loop", model, data=dataset, step=step)

        torch.save(model.state_dict(), weights := io.BytesIO())
        run.artifact(weights.getvalue(), "last.pt")
        run.budget(train_units=len(set(episodes.ids)), updates=updates)
        run.evaluate("all", model, data=dataset)


if __name__ == "__main__":
    for kind in ("recurrent", "latent"):
        for seed in range(3):
            train(sys.argv[1], kind, seed, int(sys.argv[2]) if sys.argv[2:] else 3000)
