"""One run of `action-order`."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from ...contract.budget import Channels, Inputs
from ...contract.experiment import Context
from ...contract.records import Artifact, Record, Result
from ...models.training import Trainer, load_weights, size_of
from ...models.under_test import own_model
from ...numerics.arrays import Array, Bundle
from ...worlds.elastoplastic import rms, sensitivity
from . import executors, scoring
from .config import METHODS, NEAREST_PROGRAMS, PREDICTIONS, TEST_PROGRAMS, OrderConfig
from .executors import Executor
from .population import Population, padded
from .scoring import errors, overall, score

# Each answers with the one channel that it reads.
_BASELINES = {"query-only": "mean_train_response", "nearest-program": "nearest_response"}


def run(config: OrderConfig, context: Context) -> Iterator[Record]:
    """Measure the simulator, score the baselines, then train and score each executor."""
    world, channels = Population(config), context.channels
    add_channels(world, channels)
    size = len(world.split["fit"])
    predictions = {"measured": world.measured("test")}

    def answered(method: str, answers: Mapping[str, Array]) -> Iterator[Result]:
        """Score a method's responses on each split, and keep those on test."""
        predictions[method] = np.broadcast_to(answers["test"], predictions["measured"].shape)
        for split, answer in answers.items():
            yield from score(world, split, method, answer)

    if config.model:
        taken = [*METHODS, *_BASELINES, "simulator", "measured"]
        own = own_model(config.model, context, ["execute"], taken)
        data = own.grant(executors.INPUTS, ["responses"])
        own.fit(data["fit"], data["dev"], size)
        answers = {s: own.ask("execute", data[s], world.measured(s).shape) for s in world.split}
        yield from answered(own.name, answers)
        yield from own.weights()
    if context.rehearsing:
        return

    channels.grant("simulator", reads=["parameters"])
    yield from _simulator(world)
    for method, channel in _BASELINES.items():
        data = channels.grant(method, reads=[channel])
        answers = {s: data[s][channel] for s in world.split if channel in data[s]}
        yield from answered(method, answers)
    channels.spend("query-only", train_units=size)
    channels.spend("nearest-program", train_units=0)

    trainer = Trainer(context, config.updates * len(config.methods))
    for method in config.methods:
        data = channels.grant(
            method, reads=executors.INPUTS, supervision=executors.SUPERVISION[method]
        )
        executor, trained = yield from executors.train(method, config, data, trainer)
        channels.spend(
            method, train_units=size, updates=trained.updates, parameters=size_of(executor.network)
        )
        answers = {s: _answer(executor, data[s], s) for s in world.split}
        yield from answered(method, answers)
        yield _against_zero(world, method, executor, answers["test"])
        yield overall(world, "dev", method, "chosen_update", trained.chosen_step)
        yield Artifact(
            f"{method}.safetensors", Bundle(trained.weights, {"scale": executor.scale}).to_bytes()
        )

        load_weights(executor.network, trained.last)
        last = errors(world, "fit", _answer(executor, data["fit"], "fit")).mean()
        yield overall(world, "fit", method, "last_nmse", last / scoring.baseline(world, "fit"))

    chart = vars(world.chart) | vars(world.scaler) | {"coordinates": world.coordinates}
    yield Artifact("chart.safetensors", Bundle(chart).to_bytes())
    labels = {"entities": world.names("test"), "programs": TEST_PROGRAMS}
    yield Artifact(PREDICTIONS, Bundle(predictions, labels).to_bytes())


def add_channels(world: Population, channels: Channels) -> None:
    """Every method may have the coordinate and the program; only training has responses."""
    train, test = world.split["fit"], world.split["test"]
    states = padded([world.states[program][train] for program in world.programs["fit"]], axis=1)
    channels.add("coordinate", world.by_split(world.coordinates))
    channels.add("programs", {split: np.array(each) for split, each in world.programs.items()})
    forces = {s: padded(list(map(world.system.forces, each))) for s, each in world.programs.items()}
    channels.add("forces", forces)
    channels.add(
        "responses", {split: world.measured(split) for split in ("fit", "dev")}, privileged=True
    )
    channels.add("states", {"fit": states}, privileged=True)
    channels.add(executors.KNOWLEDGE, {})
    channels.add("parameters", world.by_split(world.entities), privileged=True)
    channels.add("mean_train_response", {split: world.typical(split) for split in world.split})
    channels.add(
        "nearest_response", {"test": world.responses(NEAREST_PROGRAMS)[test]}, privileged=True
    )


def _simulator(world: Population) -> Iterator[Result]:
    tested, fact = world.responses(TEST_PROGRAMS), partial(overall, world, "all", "simulator")
    yield fact("order_effect", rms(tested[:, 0] - tested[:, 1]))
    for parameter, change in sensitivity(tested, world.system.levels).items():
        yield fact("response_sensitivity", change, parameter)
    for pulse in "AB":
        elastic = int((~world.states[pulse][:, :, 2].any(axis=1)).sum())
        yield fact("unyielded", elastic, pulse)
        if elastic:
            print(f"Pulse {pulse} fails to yield {elastic} of {len(world.entities)} entities.")


def _answer(executor: Executor, handed: Inputs, split: str) -> Array:
    return executor.predict(handed.inputs()["coordinate"], executor.config.programs[split])


def _against_zero(world: Population, method: str, executor: Executor, predicted: Array) -> Result:
    blind = executor.predict(np.zeros((1, executor.config.rank)), TEST_PROGRAMS)
    with np.errstate(all="ignore"):
        ratio = errors(world, "test", predicted).mean() / errors(world, "test", blind).mean()
    return overall(world, "test", method, "zero_relative_mse", ratio)
