"""One run of `intervention` on the confounded step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...episodes.episode_set import EpisodeSet
from ...harness.asking.encoding import usual_reads
from ...harness.asking.forecaster import Forecaster
from ...harness.config import RolloutConfig
from ...harness.episode_splits import Windows
from ...harness.harness import FUTURE, Harness
from ...harness.means import mean_of
from ...harness.source import Source
from ...models.under_test import own_model
from ...numerics.arrays import Array
from ...worlds.point_mass.physics import STEP_S, read_state
from ...worlds.traits import Traits
from .experiment import BASELINES, InterventionConfig

_UNITS = "test units"
_KINDS = ("logged", "randomised", "shifted")


class Units:
    """At one coupling. Every coupling has the same positions, disturbances and noise.

    `actions` and the `changes` in velocity are by kind: as logged, randomised, and shifted.
    """

    def __init__(self, config: InterventionConfig, context: Context, coupling: float) -> None:
        rng, self._config, self._context = context.rng("units"), config, context
        self._position = rng.uniform(size=config.units)
        disturbance, dither, *noise = rng.normal(size=(5, config.units))
        policy = -config.gain * (self._position - 0.5)
        taken = policy + np.stack([disturbance, dither, disturbance + config.shift])
        changes = (taken + coupling * disturbance) * STEP_S + config.noise * np.array(noise)
        self._actions, self._changes = (dict(zip(_KINDS, e, strict=True)) for e in (taken, changes))
        held = config.units // 5
        self._train, self._dev, self._test = np.split(np.arange(config.units), [-2 * held, -held])

    def of_baselines(self) -> Iterator[Result]:
        """Least squares of Δv on the position and the action in each log, and the paired oracle."""
        channels = self._context.channels
        inputs = {
            kind: np.stack([self._position, actions, np.ones_like(actions)], axis=1)
            for kind, actions in self._actions.items()
        }
        for method, log in (("observational", "logged"), ("randomised", "randomised")):
            channels.grant(method, reads=["observations", "actions"], supervision=[log])
            channels.spend(method, train_units=len(self._train), parameters=3)
            weights = np.linalg.lstsq(inputs[log][self._train], self._changes[log][self._train])[0]
            yield from self._scores(method, *(inputs[k][self._test] @ weights for k in _KINDS))
        channels.grant("paired", reads=[FUTURE])
        effects = self._changes["shifted"] - self._changes["logged"]
        yield from self._effect("paired", effects[self._test])

    def of_model(self, harness: Harness) -> Iterator[Record]:
        """A model's slope is the effect that it predicts, whatever it is inside."""
        config, context = self._config, self._context
        assert config.model
        model = own_model(config.model, context, ["predict"], BASELINES)
        harness.grant(model, usual_reads(harness, model))
        context.channels.grant(model.name, supervision=[config.log] if model.train else [])
        harness.fit(model, 3)
        forecaster, predicted = Forecaster(harness, model), []
        for kind in range(len(_KINDS)):
            rows = 3 * (kind * config.units + self._test)[:, None] + np.arange(2)
            predicted.append(forecaster.forecast(Windows(rows, rows)).state[:, 0, 2])
        yield from self._scores(model.name, *predicted)
        yield from model.weights()

    def harness(self) -> Harness:
        """Each unit of each kind as an episode of the point mass: at rest, then one step on."""
        count = len(_KINDS) * self._config.units
        states, actions = np.zeros((count, 3, 4)), np.zeros((count, 3, 2))
        inside = 0.1 + 0.8 * np.tile(self._position, len(_KINDS))  # so that no step reaches a wall
        states[..., 0], states[..., 1] = inside[:, None], 0.5
        actions[:, 1, 0] = np.concatenate(list(self._actions.values()))
        states[:, 2, 2] = np.concatenate(list(self._changes.values()))
        states[:, 2, 0] += states[:, 2, 2] * STEP_S
        position, velocity = np.hsplit(states.reshape(-1, 4), 2)
        episodes = EpisodeSet(
            "confounded-step",
            [f"{index:04}" for index in range(count)],
            np.full(count, 3),
            {"observations": position},
            {},
            {"position": position, "velocity": velocity},
            actions=actions.reshape(-1, 2),
            step_s=STEP_S,
        )
        log = _KINDS.index(self._config.log) * self._config.units
        splits = {"train": log + self._train, "dev": log + self._dev, "test": self._test}
        source = Source(episodes, splits, Traits(observed="position", read_state=read_state))
        harness = Harness(RolloutConfig(horizon=1, quantities=()), self._context, source)
        for log_name in ("logged", "randomised"):
            self._context.channels.add(log_name, {})
        return harness

    def _scores(
        self, method: str, natural: Array, imposed: Array, shifted: Array
    ) -> Iterator[Result]:
        """From each test unit's predicted change under each kind of action."""
        yield from self._effect(method, shifted - natural)
        measure = partial(mean_of, method=method, population=_UNITS)
        logged = self._changes["logged"][self._test]
        yield from measure((natural - logged) ** 2, metric="observational_mse")
        yield from measure(1 - (natural - logged) ** 2 / logged.var(), metric="r2")
        # An imposed action tells nothing of the disturbance, whose mean is zero.
        expected = self._actions["randomised"][self._test] * STEP_S
        yield from measure((imposed - expected) ** 2, metric="interventional_mse")

    def _effect(self, method: str, effects: Array) -> Iterator[Result]:
        """From each test unit's predicted effect of the shift."""
        shift, measure = self._config.shift, partial(mean_of, method=method, population=_UNITS)
        (slope,) = measure(effects / shift, metric="action_slope")
        yield slope
        if method == "paired":  # for a fitted model this would leave out the error of the fit
            error = effects.std(ddof=1) / shift / np.sqrt(len(effects))
            yield replace(slope, metric="action_slope_se", value=error)
        wrong = (effects - shift * STEP_S) ** 2
        yield from measure(wrong, np.arange(len(wrong)), metric="counterfactual_mse")


def run(config: InterventionConfig, context: Context) -> Iterator[Record]:
    """Score each method at the config's coupling, and along the sweep."""
    swept = () if context.rehearsing else config.couplings
    for coupling in dict.fromkeys([config.coupling, *swept]):
        units = Units(config, context, coupling)
        harness = units.harness()
        records = [*(units.of_model(harness) if config.model else ()), *units.of_baselines()]
        if coupling == config.coupling:
            yield from records
        if coupling in swept:
            overall = (each for each in records if isinstance(each, Result) and not each.unit)
            yield from (replace(each, axis="coupling", level=coupling) for each in overall)
