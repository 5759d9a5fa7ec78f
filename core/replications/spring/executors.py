"""Each executor: how its batches are drawn, and how it predicts.

`predict` gives responses (entity, program, step, 2) in the simulator's units. Networks work in
units of `scale`, the RMS of the train responses. `batches` are as the network's `loss` takes them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import torch

from ...contract.budget import Inputs
from ...contract.records import Fitting
from ...models.training import Autograd, Learner, Schedule, Trained, Trainer, tensor_for
from ...numerics.arrays import Array
from ...worlds.elastoplastic import rms
from .config import Method, OrderConfig
from .fast_training import FastSharedOde, FastSharedStep, FastWholeProgram
from .networks import STATE, SharedOde, SharedStep, WholeProgram, spell_out
from .population import padded

INPUTS = ("coordinate", "programs", "forces")
# It holds no data. It stands in a budget so that every comparison says who was told this.
KNOWLEDGE = "force_enters_linearly"
SUPERVISION: dict[Method, list[str]] = {
    "shared-step": ["responses", "states"],
    "whole-program": ["responses"],
    "shared-step-responses": ["responses"],
    "shared-ode": ["responses", "states", KNOWLEDGE],
}

_ROWS_AT_ONCE = 4096

Batches: TypeAlias = Iterator[tuple[Array, ...]]


class StepExecutor:
    """Evaluated by free rollout from rest. One that is not shown the states learns that way too."""

    def __init__(self, method: Method, config: OrderConfig, scale: float) -> None:
        self.config, self.scale, self.on_states = config, scale, "states" in SUPERVISION[method]
        self.network: SharedOde | SharedStep
        if method == "shared-ode":
            field = config.alike(config.shared_ode)
            self.network = SharedOde(field, config.rank, config.system.step_s)
            self.learning_rate = field.learning_rate
        else:
            step = config.alike(config.shared_step)
            self.network, self.learning_rate = SharedStep(step, config.rank), step.learning_rate
        fitting = [self._forces(program) for program in config.fit_programs]
        self._fit_forces, self._lengths = padded(fitting), np.array(list(map(len, fitting)))

    def predict(self, coordinates: Array, programs: Sequence[str]) -> Array:
        forces = [self._forces(program) for program in programs]
        parts = np.array_split(
            coordinates, math.ceil(len(coordinates) * len(programs) / _ROWS_AT_ONCE)
        )
        states = np.concatenate([self._roll(part, padded(forces)) for part in parts])
        ended = [states[:, index, : len(each)] for index, each in enumerate(forces)]
        return self.scale * np.stack(
            [self.config.system.response(s) for s in ended], 1, dtype=float
        )

    @torch.no_grad()
    def _roll(self, coordinates: Array, forces: Array) -> Array:
        """States (entity, program, step, 3) under forces (program, step)."""
        drive = _drive(coordinates[:, None], forces.T[:, None])
        rows = tensor_for(self.network, drive).flatten(1, 2)
        states = self.network(rows.new_zeros(rows.shape[1], STATE), rows).cpu().numpy()
        return np.moveaxis(states.reshape(*drive.shape[:3], STATE), 0, 2)

    def _forces(self, program: str) -> Array:
        system = self.config.system
        return system.forces(program) / max(abs(system.force_a), abs(system.force_b))

    def learner(self, fast: bool) -> Learner:
        if not fast:
            return Autograd(self.network, self.network.loss)
        settings = self.config.shared_step
        sizes = (settings.transitions, settings.rollouts, settings.rollout_steps)
        if isinstance(self.network, SharedOde):
            return FastSharedOde(self.network, *sizes)
        if self.on_states:
            return FastSharedStep(self.network, *sizes)
        return FastSharedStep(self.network, 0, settings.response_rollouts, int(self._lengths.max()))

    def batches(self, fit: Inputs, rng: np.random.Generator, count: int) -> Batches:
        draw = self._state_batches if self.on_states else self._response_batches
        return draw(fit, rng, count)

    def _state_batches(self, fit: Inputs, rng: np.random.Generator, count: int) -> Batches:
        settings, states = self.config.shared_step, fit["states"] / self.scale
        # A row for each (entity, program, step): the state, its drive, and the state after.
        drive = _drive(fit["coordinate"][:, None, None], self._fit_forces)
        table = np.concatenate(
            [states[:, :, :-1], drive, states[:, :, 1:]], axis=-1, dtype=np.float32
        )
        left = np.broadcast_to(self._lengths[:, None] - np.arange(drive.shape[2]), drive.shape[:-1])
        table = table.reshape(left.size, -1)
        singles, starts = np.flatnonzero(left >= 1), np.flatnonzero(left >= settings.rollout_steps)
        ahead = np.arange(settings.rollout_steps)[:, None]
        weight = np.array(1 / (settings.rollout_steps * settings.rollouts * STATE), np.float32)
        chosen = rng.choice(singles, (count, settings.transitions))
        begun = rng.choice(starts, (count, 1, settings.rollouts)) + ahead
        for rows, spans in zip(chosen, begun, strict=True):
            one, many = table.take(rows, axis=0), table.take(spans, axis=0)
            before, after, start = one[:, :-STATE], one[:, -STATE:], many[0, :, :STATE]
            yield before, after, start, many[..., STATE:-STATE], many[..., -STATE:], weight

    def _response_batches(self, fit: Inputs, rng: np.random.Generator, count: int) -> Batches:
        responses, size = fit["responses"] / self.scale, self.config.shared_step.response_rollouts
        drive = _drive(fit["coordinate"][:, None, None], self._fit_forces)
        wanted, weight = np.zeros((2, *drive.shape[:-1], STATE))
        for program, length in enumerate(self._lengths):
            scored = np.s_[:, program, length - responses.shape[2] : length, :2]
            wanted[scored] = responses[:, program]
            weight[scored] = 1 / (size * responses[0, 0].size)
        table = np.concatenate([drive, wanted, weight], axis=-1, dtype=np.float32)
        table = np.ascontiguousarray(table.reshape(-1, *table.shape[2:]).swapaxes(0, 1))
        # There are no single transitions, and every rollout starts from rest.
        before = np.zeros((0, STATE + drive.shape[-1]), np.float32)
        after, start = np.zeros((0, STATE), np.float32), np.zeros((size, STATE), np.float32)
        for _ in range(count):
            rows = table.take(rng.integers(table.shape[1], size=size), axis=1)
            drive, wanted = rows[..., : -2 * STATE], rows[..., -2 * STATE : -STATE]
            yield before, after, start, drive, wanted, rows[..., -STATE:]


class ProgramExecutor:
    """Gives the whole response in one pass."""

    def __init__(self, config: OrderConfig, scale: float) -> None:
        settings = config.alike(config.whole_program)
        self.config, self.scale, self.learning_rate = config, scale, settings.learning_rate
        self.network = WholeProgram(settings, config.rank, 2 * config.system.response_steps)
        self._words = spell_out(config.fit_programs)

    @torch.no_grad()
    def predict(self, coordinates: Array, programs: Sequence[str]) -> Array:
        words = np.tile(spell_out(programs), (len(coordinates), 1, 1))
        inputs = (
            tensor_for(self.network, a) for a in (words, coordinates.repeat(len(programs), axis=0))
        )
        responses = self.network(*inputs).cpu().numpy().astype(float)
        return self.scale * responses.reshape(len(coordinates), len(programs), -1, 2)

    def learner(self, fast: bool) -> Learner:
        if fast:
            return FastWholeProgram(self.network, self._words, self.config.whole_program.batch)
        return Autograd(self.network, self.network.loss)

    def batches(self, fit: Inputs, rng: np.random.Generator, count: int) -> Batches:
        coordinates, programs = fit["coordinate"].astype(np.float32), len(self._words)
        responses = (fit["responses"] / self.scale).astype(np.float32)
        wanted = responses.reshape(len(coordinates) * programs, -1)
        for _ in range(count):
            rows = rng.integers(len(wanted), size=self.config.whole_program.batch)
            entity, which = rows // programs, rows % programs
            yield self._words, which, coordinates.take(entity, axis=0), wanted.take(rows, axis=0)


Executor: TypeAlias = StepExecutor | ProgramExecutor


def build(method: Method, config: OrderConfig, scale: float) -> Executor:
    """Make an executor that is not yet trained."""
    if method == "whole-program":
        return ProgramExecutor(config, scale)
    return StepExecutor(method, config, scale)


def train(
    method: Method, config: OrderConfig, data: Mapping[str, Inputs], trainer: Trainer
) -> Fitting[tuple[Executor, Trained]]:
    """Train on the `fit` split, and keep the checkpoint with the least error on `dev`."""
    fit, dev = data["fit"], data["dev"]
    with trainer.seeded(method):
        executor = build(method, config, rms(fit["responses"]))
    executor.network.to(trainer.device)
    spread = dev["responses"].var(axis=0).mean()

    def dev_error() -> float:
        predicted = executor.predict(dev["coordinate"], config.dev_programs)
        return float(np.mean((predicted - dev["responses"]) ** 2) / spread)

    trained = yield from trainer.fit(
        method,
        executor.learner(config.fast and trainer.device == "cpu"),
        lambda rng, count: executor.batches(fit, rng, count),
        dev_error,
        Schedule(config.updates, executor.learning_rate),
    )
    return executor, trained


def _drive(coordinates: Array, forces: Array) -> Array:
    """Coordinates (..., rank) beside forces (...), broadcast together."""
    shape = np.broadcast_shapes(coordinates.shape[:-1], forces.shape)
    parts = (coordinates, forces[..., None])
    return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)
