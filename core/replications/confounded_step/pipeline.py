"""One run of `intervention`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.means import mean_of
from ...models.protocols import Data
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Array
from ...worlds.point_mass.physics import STEP_S, split
from .experiment import BASELINES, InterventionConfig

_UNITS = "test units"


class Regression:
    """Least squares of Δv on the action and the position, from one of the two logs."""

    reads = ("position", "action")
    train_updates = 0

    def __init__(self, log: str) -> None:
        self.supervision = (log,)

    def fit(self, train: Data, dev: Data) -> None:
        position, action, change = train[self.supervision[0]].T
        self.weights = np.linalg.lstsq(
            np.stack([position, action, np.ones_like(action)], 1), change
        )[0]

    def respond(self, data: Data) -> Array:
        return (
            self.weights[0] * data["position"] + self.weights[1] * data["action"] + self.weights[2]
        )


class Setting:
    """The units at one coupling. Every coupling has the same positions, disturbances and noise."""

    def __init__(self, config: InterventionConfig, context: Context, coupling: float) -> None:
        rng, self.config, self.coupling = context.rng("units"), config, coupling
        position = rng.uniform(size=config.units)
        disturbance, dither, *noise = rng.normal(size=(5, config.units))
        policy = -config.gain * (position - 0.5)
        action, imposed = policy + disturbance, policy + dither
        logged, randomised, shifted = (
            (taken + coupling * disturbance) * STEP_S + config.noise * error
            for taken, error in zip((action, imposed, action + config.shift), noise, strict=True)
        )
        parts = split(
            {
                "position": position,
                "action": action,
                "disturbance": disturbance,
                "logged": np.stack([position, action, logged], axis=1),
                "randomised": np.stack([position, imposed, randomised], axis=1),
                "both_outcomes": np.stack([logged, shifted], axis=1),
            }
        )
        self.test = parts["test"]
        self.units = len(parts["train"]["action"])
        parts["test shifted"] = self.test | {"action": self.test["action"] + config.shift}
        parts["test imposed"] = self.test | {"action": self.test["randomised"][:, 1]}
        self.splits = {f"{name} at {coupling}": part for name, part in parts.items()}

    def score(self, subject: ModelUnderTest) -> Iterator[Result]:
        """A model's slope is the effect that it predicts, whatever it is inside."""
        data = subject.grant(["position", "action"], ["logged"])
        subject.fit(data[f"train at {self.coupling}"], data[f"dev at {self.coupling}"], self.units)
        natural, shifted, imposed = (
            subject.ask("respond", data[f"{name} at {self.coupling}"], self.test["action"].shape)
            for name in ("test", "test shifted", "test imposed")
        )
        yield from self.effect(subject.name, shifted - natural)
        measure = partial(mean_of, method=subject.name, population=_UNITS)
        logged = self.test["logged"][:, 2]
        yield from measure((natural - logged) ** 2, metric="observational_mse")
        yield from measure(1 - (natural - logged) ** 2 / logged.var(), metric="r2")
        # An imposed action tells nothing of the disturbance, whose mean is zero.
        yield from measure(
            (imposed - self.test["randomised"][:, 1] * STEP_S) ** 2, metric="interventional_mse"
        )

    def effect(self, method: str, effects: Array) -> Iterator[Result]:
        """From each test unit's predicted effect of the shift."""
        slopes, measure = (
            effects / self.config.shift,
            partial(mean_of, method=method, population=_UNITS),
        )
        (slope,) = measure(slopes, metric="action_slope")
        yield slope
        if method == "paired":  # for a fitted model this would leave out the error of the fit
            error = slopes.std(ddof=1) / np.sqrt(len(slopes))
            yield replace(slope, metric="action_slope_se", value=error)
        wrong = (effects - self.config.shift * STEP_S) ** 2
        yield from measure(wrong, np.arange(len(wrong)), metric="counterfactual_mse")


def run(config: InterventionConfig, context: Context) -> Iterator[Record]:
    """Score each method at the config's coupling, and along the sweep."""
    swept = () if context.rehearsing else config.couplings
    settings = {c: Setting(config, context, c) for c in dict.fromkeys([config.coupling, *swept])}
    splits = {name: part for setting in settings.values() for name, part in setting.splits.items()}
    # The logs hold the outcomes, so at test time they are privileged too.
    context.channels.add_splits(
        splits, privileged=["disturbance", "both_outcomes", "logged", "randomised"]
    )

    builders: list[Callable[[], Any]] = (
        [partial(own_model, config.model, context, ["respond"], BASELINES)] if config.model else []
    )
    if not context.rehearsing:
        logs = {"observational": "logged", "randomised": "randomised"}
        builders += [
            partial(ModelUnderTest, name, Regression(log), context, train=True)
            for name, log in logs.items()
        ]
    for coupling, setting in settings.items():
        subjects = [build() for build in builders]
        results = [result for subject in subjects for result in setting.score(subject)]
        both = context.channels.grant("paired", reads=["both_outcomes"])[f"test at {coupling}"][
            "both_outcomes"
        ]
        results += setting.effect("paired", both[:, 1] - both[:, 0])
        if coupling == config.coupling:
            yield from results
            yield from (artifact for subject in subjects for artifact in subject.weights())
        if coupling in swept:
            yield from (
                replace(r, axis="coupling", level=coupling) for r in results if r.unit is None
            )
