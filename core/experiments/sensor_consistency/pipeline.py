"""One run of `sensor-consistency`: split, fit each method under its budget, predict, score."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ...contract.budget import Handed
from ...contract.experiment import Context, stream
from ...contract.records import Artifact, Fitting, Record
from ...numerics.arrays import Array, Bundle, sections
from ...numerics.training import Trainer
from . import user_compiler
from .config import SensorConfig
from .design import Design, dataset_for, panel_channel
from .models import Compiler, ResponseModel, fit_compiler, fit_response_model
from .scoring import Prediction, Scorer
from .split import stratified_split


@dataclass(frozen=True)
class Branch:
    """One sensor's recordings on one panel of conditions."""

    compiler: Compiler
    prediction: Prediction


def run(config: SensorConfig, context: Context) -> Iterator[Record]:
    """The whole procedure, for a prepared config."""
    design = Design(config, dataset_for(config, context.dataset))
    dataset, channels = design.dataset, context.channels
    split = _split(config, design, context.seed)
    bridge = _add_channels(design, split, context)
    queries = dataset.queries()

    if context.rehearsing:  # the contract needs no trained executor
        config = config.model_copy(update={"executor": "linear"})
    networks = 1 if config.executor == "neural" else 0
    if config.compiler == "set-encoder":
        networks += 6
    trainer = Trainer(context, config.updates * networks)
    oracle = channels.grant("oracle", reads=[bridge], supervision=[bridge])
    teacher = channels.grant("population", supervision=[bridge])
    model = yield from fit_response_model(config, trainer, teacher, bridge, queries[design.bridge])
    measured = design.recordings(design.target, split["test"], design.bridge, design.score_repeats)
    scorer = Scorer(design, split, model.scaler(measured), config.resamples, context)
    if config.model:
        yield from user_compiler.run(config.model, context, design, model, scorer)
    if context.rehearsing:
        return

    def fit(
        method: str, sensor: str, panel: str, order: Mapping[str, Array] | None = None
    ) -> Fitting[Branch]:
        channel = panel_channel(sensor, panel)
        data = channels.grant(method, reads=[channel], supervision=[bridge])
        if order:
            data = {name: _reordered(handed, channel, order[name]) for name, handed in data.items()}
        name, asked = (method, f"panel_{panel.lower()}"), queries[design.panels[panel]]
        compiler = yield from fit_compiler(config, trainer, name, model, data, channel, asked)
        coordinates = np.concatenate(
            [compiler(data[name].inputs()[channel]) for name in ("test", "dev")]
        )
        return Branch(compiler, Prediction(coordinates, model.executor.apply(coordinates)))

    # The control loses the link between one sensor and the entities, inside each split.
    lost = next(sensor for sensor in design.sensors if sensor != design.target)
    order = {name: context.rng(f"shuffle {name}").permutation(len(e)) for name, e in split.items()}
    branches, shuffled = {}, {}
    for key in itertools.product(design.sensors, design.panels):
        branches[key] = shuffled[key] = yield from fit(key[0], *key)
        if key[0] == lost:
            shuffled[key] = yield from fit("shuffled-control", *key, order)

    _charge(context, model, branches, bridge, len(split["train"]))
    yield from scorer.records(
        {key: branch.prediction for key, branch in branches.items()},
        {key: branch.prediction for key, branch in shuffled.items()},
        model.executor.apply(model.coordinates(oracle["test"])),
    )
    yield Artifact("models.safetensors", _weights(model, branches, design, split).to_bytes())


def _split(config: SensorConfig, design: Design, seed: int) -> dict[str, Array]:
    assert config.test_entities
    assert config.dev_entities
    usable = design.usable()
    groups = np.array(design.dataset.groups or [""] * len(design.dataset.entities))[usable]
    rng = stream(seed if config.split_seed is None else config.split_seed, "split")
    positions = stratified_split(groups, config.test_entities, config.dev_entities, rng)
    return {name: usable[chosen] for name, chosen in positions.items()}


def _add_channels(design: Design, split: Mapping[str, Array], context: Context) -> str:
    """Hold the fit repeats as channels, and return the bridge's name. No score repeat is one."""

    def by_split(sensor: str, conditions: list[int]) -> dict[str, Array]:
        return {
            name: design.recordings(sensor, entities, conditions, design.fit_repeats)
            for name, entities in split.items()
        }

    for sensor in design.sensors:
        for panel, conditions in design.panels.items():
            context.channels.add(panel_channel(sensor, panel), by_split(sensor, conditions))
    bridge = f"{design.target}/bridge"
    context.channels.add(bridge, by_split(design.target, design.bridge), privileged=True)
    return bridge


def _reordered(handed: Handed, channel: str, order: Array) -> Handed:
    handed[channel][:] = handed[channel][order]
    return handed


def _charge(
    context: Context,
    model: ResponseModel,
    branches: Mapping[tuple[str, str], Branch],
    bridge: str,
    train_units: int,
) -> None:
    """Each method pays for the executor and for every compiler whose output it uses."""
    users = {sensor: [key for key in branches if key[0] == sensor] for sensor, _ in branches}
    users |= {
        method: list(branches) for method in ("cross-sensor", "coordinates", "shuffled-control")
    }
    users["oracle"] = []
    for method, keys in users.items():
        context.channels.grant(
            method, reads=[panel_channel(*key) for key in keys], supervision=[bridge]
        )
        parts = [model.executor, *(branches[key].compiler.fitted for key in keys)]
        context.channels.spend(
            method,
            train_units=train_units,
            updates=sum(part.updates for part in parts),
            parameters=sum(part.parameters for part in parts),
        )
    context.channels.spend("population", train_units=train_units, parameters=model.scaler.mean.size)


def _weights(
    model: ResponseModel,
    branches: Mapping[tuple[str, str], Branch],
    design: Design,
    split: Mapping[str, Array],
) -> Bundle:
    parts = {"chart": vars(model.chart) | vars(model.scaler), "executor": model.executor.weights}
    chosen = {"executor": model.executor.chosen}
    for key, branch in branches.items():
        parts[panel_channel(*key)] = {
            **branch.compiler.fitted.weights,
            **vars(branch.compiler.scaler),
        }
        chosen[panel_channel(*key)] = branch.compiler.fitted.chosen
    entities = {
        name: [design.dataset.entities[i] for i in members] for name, members in split.items()
    }
    return Bundle(sections(parts), {"chosen_on_dev": chosen, "split": entities})
