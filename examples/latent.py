"""A small model of latents, trained on Pendulum's pixels. It never sees the state."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

import worldlab

SIDE, CONTEXT = 24, 2


def layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 96), nn.SiLU(), nn.Linear(96, outputs))


class Latent(nn.Module):
    predicts, layout = "latent", "chw"

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.encoder, self.decoder = layers(SIDE**2, width), layers(width, SIDE**2)
        self.change = layers(CONTEXT * width + 1, width)

    def ink(self, frames: Tensor) -> Tensor:
        """The rod is red on white, so the green channel shows where it is."""
        return 1 - frames[:, :, 1].flatten(2)

    def encode(self, data: Mapping[str, Tensor]) -> Tensor:
        return self.encoder(self.ink(data["observations"]))

    def predict(self, data: Mapping[str, Tensor]) -> Tensor:
        latents = list(self.encode(data).unbind(1))
        for action in data["actions"][:, CONTEXT - 1 :].unbind(1):
            inputs = torch.cat([latents[-1], latents[-1] - latents[-2], action], dim=1)
            latents.append(latents[-1] + self.change(inputs))
        return torch.stack(latents[CONTEXT:], dim=1)

    def fit(self, train: Mapping[str, Tensor], dev: Mapping[str, Tensor]) -> int:
        """Frames are read when they are indexed, so a large dataset is taken a batch at a time."""
        frames, actions = train["observations"][:1500], train["actions"][:1500]
        optimiser = torch.optim.Adam(self.parameters(), 0.003)
        for rows in torch.randint(len(frames), (1000, 32)):
            seen = {"observations": frames[rows, :CONTEXT], "actions": actions[rows]}
            latents = torch.cat([self.encode(seen), self.predict(seen)], dim=1)
            optimiser.zero_grad()
            (self.decoder(latents) - self.ink(frames[rows])).square().mean().backward()
            optimiser.step()
        return 1000


if __name__ == "__main__":
    results = worldlab.evaluate(
        "open-loop",
        Latent(),
        env="Pendulum-v1",
        train=True,
        seeds=[0],
        preset="quick",
        config={"pixels": True, "horizon": 4, "env": {"size": SIDE, "episodes": 40, "steps": 40}},
    )
    # One frame shows no speed, which is observations[2], so there the floor is high too.
    errors = results.query("metric == 'nmse' and level == 4")
    print(errors.pivot(index="method", columns="condition", values="value"))
