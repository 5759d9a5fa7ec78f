"""One run of `fusion`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ...basics.errors import ExperimentError
from ...contract.budget import Inputs
from ...contract.experiment import Context
from ...contract.records import Artifact, Fitting, Record, Result
from ...experiments.fusion.beliefs import Belief, combine, of_another
from ...models.answers import with_spread
from ...models.config import own_methods
from ...models.training import (
    Autograd,
    Schedule,
    Trainer,
    load_weights,
    size_of,
    tensor_for,
    weights_of,
)
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Array, Bundle, sections
from ...worlds.elastoplastic import rms, sensitivity
from ...worlds.elastoplastic_sensors import free_decay, hysteresis
from ..spring.executors import KNOWLEDGE, SUPERVISION, StepExecutor
from ..spring.population import Population
from ..spring.scoring import overall, score
from .compiler import GruCompiler
from .config import BELIEFS, METHODS, SENSORS, FusionConfig

_CHECKS = 20
_CHECK_SAMPLES = 8
_READS: dict[str, Sequence[str]] = {
    **{sensor: [sensor] for sensor in SENSORS},
    "fused": SENSORS,
    "mismatched": SENSORS,
    "prior": [],
    "oracle": ["coordinate"],
}


class FrozenExecutor:
    """Beliefs → the mean response of their samples, through the frozen executor."""

    def __init__(self, config: FusionConfig, context: Context) -> None:
        assert context.upstream
        artifacts, device = context.upstream.artifacts, context.device
        stored = Bundle.from_bytes(artifacts[f"{config.frozen}.safetensors"])
        if not all(np.isfinite(array).all() for array in stored.arrays.values()):
            raise ExperimentError(
                f"The {config.frozen} executor that this run builds on has diverged."
            )
        self.executor = StepExecutor(config.frozen, config.executor, stored.labels["scale"])
        load_weights(self.executor.network.to(device), stored.arrays)
        # The chart is the executor's own, and not one fitted again on this machine.
        self.coordinates = Bundle.from_bytes(artifacts["chart.safetensors"]).arrays["coordinates"]
        rng = context.rng("belief samples")
        half = rng.normal(size=(config.samples // 2, 1, config.executor.rank))
        # Mirrored pairs, the same for every method, so that methods differ by their beliefs alone.
        self._noise = torch.tensor(np.hstack([half, -half]), device=device).flatten(0, 1)

    def __call__(
        self, belief: Belief, split: str, entities: int, samples: int | None = None
    ) -> Array:
        """(recording, entity, program, step, 2) from a belief whose rows run in that order."""
        draws = belief.sample(self._noise[:samples]).cpu().numpy()
        programs = self.executor.config.programs[split]
        responses = self.executor.predict(draws.reshape(-1, draws.shape[2]), programs)
        return responses.reshape(len(draws), -1, entities, *responses.shape[1:]).mean(axis=0)


def run(config: FusionConfig, context: Context) -> Iterator[Record]:
    """Train the compilers, then score each belief on dev and test."""
    world, channels = Population(config.executor), context.channels
    # A rehearsal has no executor yet, and needs none.
    frozen = None if context.rehearsing else FrozenExecutor(config, context)
    coordinates = frozen.coordinates if frozen else world.coordinates
    yield from _add_channels(config, context, world, coordinates)
    if config.model:
        own = own_model(config.model, context, ["locate"], [*METHODS, "simulator"])
        for split, belief in _own_beliefs(config, context, world, own).items():
            yield from _scored(world, split, own.name, belief, frozen) if frozen else ()
        yield from own.weights()
    if frozen is None:
        return
    yield _gate(config, context, world)

    groups = [SENSORS] if config.training == "joint" else [(sensor,) for sensor in SENSORS]
    trainer = Trainer(context, config.updates * len(groups))
    with trainer.seeded("compilers"):
        sizes = (config.memory, config.executor.rank)
        compilers = {s: GruCompiler(config.belief, *sizes).to(context.device) for s in SENSORS}
    spent = {}
    for group in groups:
        data = channels.grant(group[0], supervision=[*group, "coordinate", "responses"])
        together = {sensor: compilers[sensor] for sensor in group}
        spent[group] = yield from _train(config, trainer, together, data, frozen)

    stored = {"truth": frozen.coordinates[world.split["test"]]}
    for method, reads in _READS.items():
        # Under joint training, each compiler has been shaped by the other sensor too.
        trained = [group for group in groups if set(group) & set(reads)]
        taught = [name for group in trained for name in (*group, "coordinate", "responses")]
        data = channels.grant(method, reads=reads, supervision=taught)
        channels.spend(
            method,
            train_units=len(world.split["fit"]) if trained else 0,
            updates=sum(spent[group] for group in trained),
            parameters=sum(size_of(compilers[name]) for name in reads if name in compilers),
        )
        for split in ("dev", "test"):
            shape = (len(world.split[split]), config.executor.rank)
            belief = _belief(method, compilers, data[split].inputs(), shape, context)
            yield from _scored(world, split, method, belief, frozen)
        stored |= sections({method: _first_recording(belief, shape[0])})

    if KNOWLEDGE in SUPERVISION[config.frozen]:
        channels.add(KNOWLEDGE, {})
        for method in (*METHODS, *own_methods(config.model)):
            channels.grant(method, supervision=[KNOWLEDGE])
    yield Artifact(BELIEFS, Bundle(stored, {"entities": world.names("test")}).to_bytes())
    weights = sections({sensor: weights_of(compiler) for sensor, compiler in compilers.items()})
    yield Artifact("compilers.safetensors", Bundle(weights).to_bytes())


def _add_channels(
    config: FusionConfig, context: Context, world: Population, coordinates: Array
) -> Iterator[Result]:
    """Hold noisy records (recording, entity, sample) over their train RMS; yield the blindness."""
    settings, channels = config.sensors, context.channels
    channels.add("coordinate", world.by_split(coordinates), privileged=True)
    channels.add("responses", {"dev": world.measured("dev")}, privileged=True)
    channels.add("parameters", world.by_split(world.entities), privileged=True)
    channels.grant("simulator", reads=["parameters"])

    clean = {
        "decay": free_decay(world.entities, settings, world.system),
        "hysteresis": hysteresis(world.entities, settings),
    }
    clean = {sensor: each / rms(each[world.split["fit"]]) for sensor, each in clean.items()}
    for sensor, records in clean.items():
        noisy = {}
        for split, each in world.by_split(records).items():
            count = settings.recordings if split == "fit" else settings.test_recordings
            noisy[split] = context.rng(f"{sensor} {split}").normal(
                each, settings.noise, (count, *each.shape)
            )
        channels.add(sensor, noisy)
    for name, records in (clean | {"fused": np.hstack(list(clean.values()))}).items():
        for parameter, change in sensitivity(records, world.system.levels).items():
            yield overall(world, "all", "simulator", f"{name}_sensitivity", change, parameter)


def _gate(config: FusionConfig, context: Context, world: Population) -> Result:
    assert context.upstream
    error = context.upstream.evidence.value(config.frozen, "zero_relative_mse")
    if error > config.executor.gate:
        print(f"The executor fails the gate of {config.executor.gate}: it scores {error:.3g}.")
    return overall(world, "test", "oracle", "zero_relative_mse", error)


def _train(
    config: FusionConfig,
    trainer: Trainer,
    compilers: Mapping[str, GruCompiler],
    data: Mapping[str, Inputs],
    frozen: FrozenExecutor,
) -> Fitting[int]:
    """Fit each sensor's belief to the coordinate, and their fused one if there are two."""
    network, fit, dev = nn.ModuleDict(compilers), data["fit"], data["dev"]
    records = {sensor: tensor_for(network, fit[sensor]) for sensor in compilers}
    truth = torch.tensor(fit["coordinate"], device=trainer.device)

    def loss(recording: Tensor, entity: Tensor) -> Tensor:
        factors = [compiler(records[s][recording, entity]) for s, compiler in compilers.items()]
        groups = [[factor] for factor in factors] + ([factors] if len(factors) > 1 else [])
        wanted = truth[entity]
        losses = [
            b.surprise(wanted) + config.mean_weight * b.miss(wanted) for b in map(combine, groups)
        ]
        return torch.stack(losses).mean()

    def draw(rng: np.random.Generator, count: int) -> Array:
        return rng.integers(
            [[config.sensors.recordings], [len(truth)]], size=(count, 2, config.batch)
        )

    def dev_error() -> float:
        belief, measured = _read(compilers, {s: dev[s] for s in compilers}), dev["responses"]
        predicted = frozen(belief, "dev", len(measured), _CHECK_SAMPLES)
        return float(np.mean((predicted - measured) ** 2) / measured.var(axis=0).mean())

    method = "fused" if len(compilers) > 1 else next(iter(compilers))
    schedule = Schedule(config.updates, config.learning_rate, _CHECKS)
    trained = yield from trainer.fit(method, Autograd(network, loss), draw, dev_error, schedule)
    return trained.updates


@torch.no_grad()
def _read(compilers: Mapping[str, GruCompiler], records: Mapping[str, Array]) -> Belief:
    return combine(
        [compilers[s](tensor_for(compilers[s], each).flatten(0, 1)) for s, each in records.items()]
    )


def _belief(
    method: str,
    compilers: Mapping[str, GruCompiler],
    handed: Inputs,
    shape: tuple[int, ...],
    context: Context,
) -> Belief:
    entities, rank = shape
    if method == "oracle":
        return Belief(torch.tensor(handed["coordinate"], device=context.device), None)
    if method == "prior":
        unit = torch.eye(rank, dtype=torch.float64, device=context.device)
        return Belief(unit.new_zeros(shape), unit.expand(entities, -1, -1))
    records = {sensor: handed[sensor] for sensor in _READS[method]}
    if method == "mismatched":
        swapped = of_another(entities, context.rng("mismatch"))
        records["hysteresis"] = records["hysteresis"][:, swapped]
    return _read(compilers, records)


def _own_beliefs(
    config: FusionConfig, context: Context, world: Population, own: ModelUnderTest
) -> dict[str, Belief]:
    """The user's compiler sees a row for each recording of each entity."""
    settings, data = config.sensors, own.grant(SENSORS, ["coordinate"])

    def rows(split: str) -> Inputs:
        count = settings.recordings if split == "fit" else settings.test_recordings

        def convert(array: Array) -> Array:
            return np.concatenate(list(array) if array.ndim == 3 else [array] * count)

        return data[split].converted(convert)

    own.fit(rows("fit"), rows("dev"), len(world.split["fit"]))
    beliefs = {}
    for split in ("dev", "test"):
        shape = (settings.test_recordings * len(world.split[split]), config.executor.rank)
        mean, std = with_spread(f"{own.name}.locate", own.call("locate", rows(split)), shape)
        root = (
            None if std is None else torch.diag_embed(torch.tensor(1 / std, device=context.device))
        )
        beliefs[split] = Belief(torch.tensor(mean, device=context.device), root)
    return beliefs


def _scored(
    world: Population, split: str, method: str, belief: Belief, frozen: FrozenExecutor
) -> Iterator[Result]:
    """Its error and, unless it is a point, its calibration."""
    truth = frozen.coordinates[world.split[split]]
    yield from score(world, split, method, frozen(belief, split, len(truth)))
    if belief.root is None:
        return
    repeated = belief.mean.new_tensor(np.tile(truth, (len(belief.mean) // len(truth), 1)))
    covered = overall(world, split, method, "coverage_90", belief.coverage(repeated))
    yield covered
    yield replace(covered, metric="nll", value=belief.surprise(repeated).mean().item())


def _first_recording(belief: Belief, entities: int) -> dict[str, Array]:
    mean = {"mean": belief.mean[:entities].cpu().numpy()}
    if belief.root is None:
        return mean
    return mean | {"covariance": torch.cholesky_inverse(belief.root[:entities]).cpu().numpy()}
