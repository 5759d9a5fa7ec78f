"""What every experiment on a sensor dataset stands on: the split, the channels and the chart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ...contract.budget import Inputs
from ...contract.experiment import Context, stream
from ...contract.records import Artifact, Fitting
from ...numerics.arrays import Array, Bundle, sections
from ...numerics.linear import PrincipalComponents, Ridge, Scaler
from ...numerics.stratified import stratified_split
from .accuracy import Accuracy, Prediction, squared_error
from .config import PanelsConfig
from .design import Design, dataset_for, panel_channel
from .networks import FittedMap, Map, Networks


class ResponseScaler(Scaler):
    """Recordings (entity, repeat, condition, feature) → standardised means over the repeats.

    The scale is that of single recordings, so a feature that is mostly noise shrinks as repeats
    are averaged, and does not count as much as one that tells entities apart.
    """

    @classmethod
    def fit(cls, train: Array) -> Self:
        fitted = Scaler.fit(train.reshape(-1, *train.shape[2:]))
        # Centred on entities, each counted once however many of its repeats are missing.
        return cls(np.nanmean(train, axis=1).mean(axis=0), fitted.scale)

    def __call__(self, values: Array) -> Array:
        return super().__call__(np.nanmean(values, axis=1))


class Bench:
    """Make one with `set_up`, which also fits the chart and the executor, and freezes them.

    Bridge responses are standardised by `scaler`, so the population's prediction is zero.
    """

    scaler: ResponseScaler
    chart: PrincipalComponents
    executor: FittedMap
    accuracy: Accuracy

    def __init__(self, config: PanelsConfig, context: Context, compilers: int) -> None:
        if context.rehearsing:  # the contract needs no trained executor
            config = config.model_copy(update={"executor": "linear"})
        self.config, self.context = config, context
        self.design = Design(config, dataset_for(config, context.dataset))
        self.split = _split(config, self.design, context)
        self.queries = self.design.dataset.queries()
        self.bridge = f"{self.design.target}/bridge"
        self._add_channels()
        self._networks = Networks(config, context, compilers)

    @classmethod
    def set_up(cls, config: PanelsConfig, context: Context, compilers: int) -> Fitting[Self]:
        """A bench on which so many of our compilers will be fitted."""
        bench = cls(config, context, compilers)
        yield from bench._fit_executor()
        design, split = bench.design, bench.split
        measured = design.recordings(
            design.target, split["test"], design.bridge, design.score_repeats
        )
        bench.accuracy = Accuracy(design, split, bench.scaler(measured), context.split)
        return bench

    def grant(self, method: str, channels: Sequence[str]) -> dict[str, Inputs]:
        """Those channels, and the bridge to learn from."""
        return self.context.channels.grant(method, reads=channels, supervision=[self.bridge])

    def fit(
        self, name: tuple[str, str], data: Mapping[str, Inputs], channel: str, panels: str
    ) -> Fitting[tuple[FittedMap, Prediction]]:
        """Our compiler on a channel that has the conditions of these panels, and what it says."""
        compiler = yield from self._fit_compiler(name, data, channel, panels)
        located = [compiler.apply(data[split].inputs()[channel]) for split in ("test", "dev")]
        return compiler, self.predict(np.concatenate(located))

    def coordinates(self, split: Inputs) -> Array:
        """Each entity's projection onto the chart, from its own bridge responses."""
        return self.chart.project(self.scaler(split[self.bridge]))

    def predict(self, coordinates: Array) -> Prediction:
        """Coordinates, with the responses that the frozen executor gives for them."""
        return Prediction(coordinates, self.executor.apply(coordinates))

    def oracle(self) -> Prediction:
        """The test entities' coordinates, read from their own bridge responses."""
        tested = self.grant("oracle", [self.bridge])["test"]
        self.charge("oracle", [])
        return self.predict(self.coordinates(tested))

    def charge(self, method: str, compilers: Iterable[FittedMap]) -> None:
        """A method pays for the executor, and for every compiler whose output it uses."""
        parts = [self.executor, *compilers]
        self.context.channels.spend(
            method,
            train_units=len(self.split["train"]),
            updates=sum(part.updates for part in parts),
            parameters=sum(part.parameters for part in parts),
        )

    def weights(self, compilers: Mapping[str, FittedMap]) -> Artifact:
        """The chart, the executor and these compilers, with what was chosen on dev."""
        maps = {"executor": self.executor, **compilers}
        parts = {"chart": vars(self.chart) | vars(self.scaler)}
        parts |= {name: {**each.weights, **each.scaling} for name, each in maps.items()}
        chosen = {name: each.chosen for name, each in maps.items()}
        every = self.design.dataset.entities
        entities = {name: [every[i] for i in members] for name, members in self.split.items()}
        bundle = Bundle(sections(parts), {"chosen_on_dev": chosen, "split": entities})
        return Artifact("models.safetensors", bundle.to_bytes())

    def _fit_executor(self) -> Fitting[None]:
        """The chart and the executor, from the target sensor's bridge responses alone."""
        data = self.grant("population", [])
        self.scaler = ResponseScaler.fit(data["train"][self.bridge])
        train, dev = (self.scaler(data[split][self.bridge]) for split in ("train", "dev"))
        self.chart = PrincipalComponents.fit(train, self.config.rank)
        self.executor = FittedMap(self.chart.reconstruct, vars(self.chart))
        if self.config.executor == "neural":
            queries = self.queries[self.design.bridge]
            self.executor = yield from self._networks.executor(self.chart, queries, train, dev)
        size = self.scaler.mean.size
        self.context.channels.spend("population", train_units=len(train), parameters=size)

    def _fit_compiler(
        self, name: tuple[str, str], data: Mapping[str, Inputs], channel: str, panels: str
    ) -> Fitting[FittedMap]:
        """Regress train coordinates on `channel`; choose by the frozen executor's error on dev."""
        scaler = ResponseScaler.fit(data["train"][channel])
        train, dev = scaler(data["train"][channel]), scaler(data["dev"][channel])
        targets, measured = self.coordinates(data["train"]), self.scaler(data["dev"][self.bridge])

        def dev_error(compile_: Map) -> float:
            error = squared_error(self.executor.apply(compile_(dev)), measured).mean()
            return float(error / np.mean(measured**2))

        if self.config.compiler == "ridge":
            ridge = Ridge.choose(train, targets, dev_error)
            weights = {"weights": ridge.weights, "intercept": ridge.intercept}
            fitted = FittedMap(ridge, weights, chosen={"strength": ridge.strength})
        else:
            asked = self.queries[[each for panel in panels for each in self.design.panels[panel]]]
            fitted = yield from self._networks.set_encoder(
                name, asked, train, targets, self.chart.spread, dev_error
            )
        return replace(fitted, apply=lambda raw: fitted.apply(scaler(raw)), scaling=vars(scaler))

    def _add_channels(self) -> None:
        """Hold the fit repeats as channels. No score repeat is one."""
        design, channels = self.design, self.context.channels

        def by_split(sensor: str, conditions: list[int]) -> dict[str, Array]:
            return {
                name: design.recordings(sensor, entities, conditions, design.fit_repeats)
                for name, entities in self.split.items()
            }

        for sensor in design.sensors:
            for panel, conditions in design.panels.items():
                channels.add(panel_channel(sensor, panel), by_split(sensor, conditions))
        channels.add(self.bridge, by_split(design.target, design.bridge), privileged=True)


def _split(config: PanelsConfig, design: Design, context: Context) -> dict[str, Array]:
    if design.dataset.splits:
        return design.own_split(context.split)
    assert config.test_entities
    assert config.dev_entities
    usable = design.usable()
    groups = np.array(design.dataset.groups or [""] * len(design.dataset.entities))[usable]
    rng = stream(context.seed if config.split_seed is None else config.split_seed, "split")
    positions = stratified_split(groups, config.test_entities, config.dev_entities, rng)
    return {name: usable[chosen] for name, chosen in positions.items()}
