"""The demo's training script: a few small models of a pendulum, tracked and tested as a lab would.

It uses only the public interface, and runs in a process of its own.
"""

import io
import itertools
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import worldlab

from ..core.numerics.arrays import Array

Data = Mapping[str, Tensor]

DATASET, ENV, SEEDS = "demo-pendulum", "Pendulum-v1", (0, 1)
MODELS: dict[str, dict[str, Any]] = {
    "wide": {"width": 64, "updates": 1200, "sees_actions": True},
    "no-actions": {"width": 64, "updates": 1200, "sees_actions": False},
    "narrow": {"width": 6, "updates": 1200, "sees_actions": True},
    "brief": {"width": 64, "updates": 120, "sees_actions": True},
    "untrained": {"width": 64, "updates": 12, "sees_actions": True},
}

_EPISODES, _STEPS, _CHECKS, _SIDE = 50, 60, 4, 64


class Network(nn.Module):
    """It adds to each observation a change, computed from its encoding and the torque."""

    def __init__(self, width: int, sees_actions: bool) -> None:
        super().__init__()
        self.sees_actions = sees_actions
        self.scale = nn.Buffer(torch.tensor([1.0, 1.0, 4.0]))
        self.encoder = nn.Sequential(nn.Linear(3, width), nn.SiLU())
        self.change = nn.Sequential(nn.Linear(width + 1, width), nn.SiLU(), nn.Linear(width, 3))

    def encode(self, data: Data) -> Tensor:
        return self.encoder(data["observations"] / self.scale)

    def predict(self, data: Data) -> Tensor:
        steps = [data["observations"][:, -1:]]
        for torque in data["actions"][:, data["observations"].shape[1] - 1 :].split(1, dim=1):
            inputs = [self.encode({"observations": steps[-1]}), torque * self.sees_actions]
            steps.append(steps[-1] + 0.2 * self.scale * self.change(torch.cat(inputs, dim=-1)))
        return torch.cat(steps[1:], dim=1)


def energy(state: Array) -> Array:
    """Of Gymnasium's pendulum, per unit of inertia."""
    cosine, _, speed = np.asarray(state).T
    return speed**2 / 2 + 15 * cosine


def record() -> None:
    """Store episodes under random torques, with their splits."""
    env, seen, torques = gymnasium.make(ENV), [], []
    env.action_space.seed(0)
    for episode in range(_EPISODES):
        torques.append([env.action_space.sample() for _ in range(_STEPS)])
        seen.append([env.reset(seed=episode)[0], *(env.step(each)[0] for each in torques[-1])])
    observations = np.array(seen)
    state = {name: observations[..., at] for at, name in enumerate(("cosine", "sine", "speed"))}
    parts = np.split(np.arange(_EPISODES), [_EPISODES * 3 // 5, _EPISODES * 4 // 5])
    splits = {
        name: each.tolist() for name, each in zip(("train", "dev", "test"), parts, strict=True)
    }
    about: dict[str, Any] = {"name": DATASET, "step_s": 0.05, "splits": splits, "synthetic": True}
    worldlab.add_data(
        worldlab.Episodes(observations, actions=np.array(torques), state=state, **about)
    )


def rollout(model: Network, window: Data) -> "worldlab.Video":
    """What happened in a window, beside what the model predicts from its first step."""
    true = window["observations"]
    with torch.no_grad():
        predicted = torch.cat(
            [true[:, :1], model.predict({**window, "observations": true[:, :1]})], 1
        )
    frames = np.concatenate([_drawn(each[0].numpy()) for each in (true, predicted)], axis=-1)
    return worldlab.Video(frames, "Left: what happened. Right: the prediction")


def _drawn(observations: Array) -> Array:
    """Frames (step, height, width) of a dark rod, which points up at an angle of 0."""
    up, left = np.meshgrid(*[np.linspace(1.2, -1.2, _SIDE)] * 2, indexing="ij")
    angle = np.arctan2(observations[:, 1], observations[:, 0])[:, None, None]
    along = (up * np.cos(angle) + left * np.sin(angle)).clip(0, 1)
    away = np.hypot(up - along * np.cos(angle), left - along * np.sin(angle))
    return (away / 0.04 - 2).clip(0.2, 1)


def train(study: str, name: str, seed: int) -> None:
    """One model, with its dev curve and rollouts, and then its report card."""
    with worldlab.open() as lab:
        pairs, shown = (
            {key: torch.as_tensor(each) for key, each in windows[:].items()}
            for split, steps in (("train", 2), ("dev", 40))
            for windows in [lab.episodes(DATASET, split=split).windows(steps)]
        )
    config, updates = MODELS[name], MODELS[name]["updates"]
    about: dict[str, Any] = {"name": f"{name}-{seed}", "dataset": DATASET, "synthetic": True}
    with worldlab.track(study, config, seed=seed, **about) as run:
        torch.manual_seed(seed)
        model = Network(config["width"], config["sees_actions"])
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
        for step, rows in enumerate(torch.randint(len(pairs["actions"]), (updates, 128)), 1):
            before, after = pairs["observations"][rows].split(1, dim=1)
            predicted = model.predict({"observations": before, "actions": pairs["actions"][rows]})
            optimiser.zero_grad()
            (loss := ((predicted - after) / model.scale).square().mean()).backward()
            optimiser.step()
            schedule.step()
            run.log({"loss": loss}, step)
            if step % (updates // _CHECKS) == 0:
                run.evaluate("open-loop", model, data=DATASET, step=step, preset="quick")
                run.log({"rollout": rollout(model, {k: e[:1] for k, e in shown.items()})}, step)
        torch.save(model.state_dict(), weights := io.BytesIO())
        run.artifact(weights.getvalue(), "last.pt")
        run.budget(train_units=_EPISODES * 3 // 5, updates=updates)
        settings = {"invariant": energy, "learned.updates": 0, "env.steps": _STEPS}
        run.evaluate(
            "all", model, data=DATASET, env=ENV, name=name, config=settings, preset="quick"
        )


def main(study: str) -> None:
    """Train whichever models the study lacks."""
    record()
    with worldlab.open() as lab:
        runs = lab.runs(status="succeeded")
    done = set(runs["name"][runs["study"] == study])
    for seed, name in itertools.product(SEEDS, MODELS):
        if f"{name}-{seed}" not in done:
            train(study, name, seed)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(sys.argv[1])
