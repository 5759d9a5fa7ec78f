"""What every experiment on a sensor dataset stands on: the split, the channels and the chart."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from ...contract.budget import Inputs
from ...contract.experiment import Context, stream
from ...contract.records import Artifact, Fitting
from ...models.training import Trainer
from ...numerics.arrays import Array, Bundle, sections
from ...numerics.stratified import stratified_split
from .accuracy import Accuracy, Prediction
from .config import PanelsConfig
from .design import Design, dataset_for, panel_channel
from .models import PanelCompiler, ResponseModel, fit_compiler, fit_response_model


class Bench:
    """Make one with `set_up`, which also fits the chart and the executor."""

    model: ResponseModel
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
        networks = 1 if config.executor == "neural" else 0
        networks += compilers if config.compiler == "set-encoder" else 0
        self._trainer = Trainer(context, config.updates * networks)

    @classmethod
    def set_up(cls, config: PanelsConfig, context: Context, compilers: int) -> Fitting[Self]:
        """A bench on which so many of our compilers will be fitted."""
        bench = cls(config, context, compilers)
        design, units = bench.design, len(bench.split["train"])
        teacher = context.channels.grant("population", supervision=[bench.bridge])
        bench.model = yield from fit_response_model(
            bench.config, bench._trainer, teacher, bench.bridge, bench.queries[design.bridge]
        )
        context.channels.spend(
            "population", train_units=units, parameters=bench.model.scaler.mean.size
        )
        measured = design.recordings(
            design.target, bench.split["test"], design.bridge, design.score_repeats
        )
        bench.accuracy = Accuracy(design, bench.split, bench.model.scaler(measured), context.split)
        return bench

    def grant(self, method: str, channels: Sequence[str]) -> dict[str, Inputs]:
        """Those channels, and the bridge to learn from."""
        return self.context.channels.grant(method, reads=channels, supervision=[self.bridge])

    def fit(
        self, name: tuple[str, str], data: Mapping[str, Inputs], channel: str, panels: str
    ) -> Fitting[tuple[PanelCompiler, Prediction]]:
        """Our compiler on a channel that has the conditions of these panels, and what it says."""
        asked = self.queries[[each for panel in panels for each in self.design.panels[panel]]]
        compiler = yield from fit_compiler(
            self.config, self._trainer, name, self.model, data, channel, asked
        )
        located = [compiler(data[split].inputs()[channel]) for split in ("test", "dev")]
        return compiler, self.predict(np.concatenate(located))

    def predict(self, coordinates: Array) -> Prediction:
        """Coordinates, with the responses that the frozen executor gives for them."""
        return Prediction(coordinates, self.model.executor.apply(coordinates))

    def oracle(self) -> Prediction:
        """The test entities' coordinates, read from their own bridge responses."""
        tested = self.grant("oracle", [self.bridge])["test"]
        self.charge("oracle", [])
        return self.predict(self.model.coordinates(tested))

    def charge(self, method: str, compilers: Iterable[PanelCompiler]) -> None:
        """A method pays for the executor, and for every compiler whose output it uses."""
        parts = [self.model.executor, *(each.fitted for each in compilers)]
        self.context.channels.spend(
            method,
            train_units=len(self.split["train"]),
            updates=sum(part.updates for part in parts),
            parameters=sum(part.parameters for part in parts),
        )

    def weights(self, compilers: Mapping[str, PanelCompiler]) -> Artifact:
        """The chart, the executor and these compilers, with what was chosen on dev."""
        model = self.model
        parts = {
            "chart": vars(model.chart) | vars(model.scaler),
            "executor": model.executor.weights,
        }
        chosen = {"executor": model.executor.chosen}
        for name, compiler in compilers.items():
            parts[name] = {**compiler.fitted.weights, **vars(compiler.scaler)}
            chosen[name] = compiler.fitted.chosen
        every = self.design.dataset.entities
        entities = {name: [every[i] for i in members] for name, members in self.split.items()}
        bundle = Bundle(sections(parts), {"chosen_on_dev": chosen, "split": entities})
        return Artifact("models.safetensors", bundle.to_bytes())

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
