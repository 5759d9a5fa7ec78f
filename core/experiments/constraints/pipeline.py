"""One run of `constraints`."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.means import LEARNED, mean_of
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Array
from ...worlds.point_mass.physics import STEP_S, roll, split
from ..world_model.pipeline import learned
from .experiment import BASELINES, REGIMES, TRUE_INTEGRATOR, ConstraintsConfig
from .measures import beyond, violates
from .predictors import LinearMap, NoChange, TrueIntegrator

_ROLLOUTS = "unforced test rollouts"
_FLOOR = 1e-12
_SUBSTEPS = (1, 2, 4, 8, 16)
_FINEST = 256

Splits = Mapping[str, Mapping[str, Array]]


def energy_ratio(states: Array) -> Array:
    """Last ÷ first kinetic energy of each path (row, step, 4)."""
    energy = (states[..., 2:] ** 2).sum(axis=-1) / 2
    return energy[:, -1] / np.maximum(energy[:, 0], _FLOOR)


def project(states: Array) -> Array:
    """Rescale each step to the starting speed, and clamp it to the square.

    This is the constraint of the elastic regime, and the wrong one for the others.
    """
    speed = np.linalg.norm(states[..., 2:], axis=-1, keepdims=True)
    factor = speed[:, :1] / np.maximum(speed, _FLOOR)
    moves = np.diff(states[..., :2], axis=1, prepend=states[:, :1, :2]) * factor
    positions = np.clip(states[:, :1, :2] + moves.cumsum(axis=1), 0, 1)
    return np.concatenate([positions, states[..., 2:] * factor], axis=-1)


def run(config: ConstraintsConfig, context: Context) -> Iterator[Record]:
    """Roll out the user's model, the baselines and the learned model in each regime."""
    splits = _splits(config, context)
    context.channels.add_splits(splits, privileged=["true_state"])
    test = partial(_test, config, splits)
    if config.model:
        own = own_model(config.model, context, ["rollout"], [*BASELINES, LEARNED])
        yield from test(own, "all")
        yield from own.weights()
    if context.rehearsing:
        return
    yield from test(ModelUnderTest(TRUE_INTEGRATOR, TrueIntegrator(), context), "all")
    yield from test(ModelUnderTest("no-change", NoChange(), context), "all")
    for name, regime in (("linear-free", "elastic"), ("linear-damped", "damped")):
        yield from test(ModelUnderTest(name, LinearMap(), context, train=True), regime)
    for subject in learned(context):
        yield from test(subject, "all")
    yield from _drift(config, splits)


def _splits(config: ConstraintsConfig, context: Context) -> dict[str, dict[str, Array]]:
    """The same starts in every regime. A user's model trains on `all` of those that are tested."""
    world = config.world
    splits: dict[str, dict[str, Array]] = {}
    start = world.starts(config.trajectories, context.rng("starts"))
    actions = np.zeros((len(start), world.steps, 2))
    # As if the position were seen once, and the velocity found from two sightings.
    spread = world.noise * np.array([1, 1, *[np.sqrt(2) / STEP_S] * 2])
    for regime in REGIMES:
        physics = config.physics(regime)
        channels = {"start": start, "actions": actions, "regime": np.tile(physics, (len(start), 1))}
        parts = split(channels | {"true_state": roll(start, actions, *physics)})
        splits |= {f"{name} {regime}": part for name, part in parts.items()}
        noisy = context.rng("noisy start").normal(parts["test"]["start"], spread)
        splits[f"test {regime} noisy"] = parts["test"] | {"start": noisy}
    for name in ("train", "dev"):
        each = [splits[f"{name} {regime}"] for regime in config.regimes]
        splits[f"{name} all"] = {
            key: np.concatenate([part[key] for part in each]) for key in each[0]
        }
    return splits


def _test(
    config: ConstraintsConfig, splits: Splits, subject: ModelUnderTest, taught: str
) -> Iterator[Result]:
    data = subject.grant(["start", "actions", "regime"], ["true_state"])
    subject.fit(
        data[f"train {taught}"], data[f"dev {taught}"], len(splits[f"train {taught}"]["start"])
    )

    def rollout(name: str, true: Array) -> Array:
        later = subject.ask("rollout", data[name], true[:, 1:].shape)
        # An oracle is not handed the noisy start, so its first energy is the true one.
        first = splits[name]["start"] if "start" in data[name] else true[:, 0]
        return np.concatenate([first[:, None], later], axis=1)

    for regime in config.regimes:
        true = splits[f"test {regime}"]["true_state"]
        predicted, noisy = rollout(f"test {regime}", true), rollout(f"test {regime} noisy", true)
        measure = partial(mean_of, method=subject.name, condition=regime, population=_ROLLOUTS)
        with np.errstate(all="ignore"):  # a rollout that blows up is a finding
            signed = energy_ratio(predicted) - energy_ratio(true)
            values = {
                "signed_energy_residual": signed,
                "energy_ratio": energy_ratio(predicted),
                "violation_rate": violates(signed, config.tolerance),
                "wall_penetration": beyond(predicted[..., :2] - 0.5, -0.5, 0.5),
            }
            for variant, path in (
                ("", predicted),
                ("projected_", project(predicted)),
                ("noisy_start_", noisy),
            ):
                values[f"{variant}energy_ratio_residual"] = np.abs(
                    energy_ratio(path) - energy_ratio(true)
                )
                values[f"{variant}trajectory_error"] = _apart(path, true)
        for metric, each in values.items():
            per_rollout = metric in (
                "signed_energy_residual",
                "energy_ratio_residual",
                "trajectory_error",
            )
            yield from measure(each, np.arange(len(each)) if per_rollout else None, metric=metric)


def _apart(path: Array, other: Array) -> Array:
    return np.linalg.norm(path[:, 1:, :2] - other[:, 1:, :2], axis=-1).mean(axis=1)


def _drift(config: ConstraintsConfig, splits: Splits) -> Iterator[Result]:
    """How much of the 'true' path is the integrator's own error."""
    for regime in config.regimes:
        test = splits[f"test {regime}"]
        path = partial(roll, test["start"], test["actions"], *config.physics(regime))
        finest = path(_FINEST)
        for substeps in _SUBSTEPS:
            yield from mean_of(
                _apart(path(substeps), finest),
                method=TRUE_INTEGRATOR,
                metric="integration_drift",
                condition=regime,
                axis="step_s",
                level=STEP_S / substeps,
                population=_ROLLOUTS,
            )
