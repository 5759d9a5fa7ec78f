"""A model's predictions as the state, whether it predicts state, observations or latents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...basics.errors import ExperimentError, listing, unknown
from ...models.answers import with_spread
from ...models.subject import Subject
from ...numerics.arrays import Array
from .baselines.handcrafted import Baseline
from .encoding import Encoding, call
from .material import FUTURE, STATE, Material, Shown
from .readout import Readout

KINDS = ("observations", STATE, "latent")

Watcher = Callable[[slice, Mapping[str, Array]], None]
"""Is shown each batch of predicted observations, by sensor, with frames from 0 to 255."""


@dataclass(frozen=True)
class Forecast:
    """The predicted state (row, horizon, column), and its standard deviation if there is one."""

    state: Array
    std: Array | None = None


class Forecaster:
    """A model that has been fitted, with the way from what it predicts to the state."""

    def __init__(self, material: Material, subject: Subject) -> None:
        self.material, self.subject, self.name = material, subject, subject.name
        self.predicts = getattr(subject.model, "predicts", KINDS[0])
        if self.predicts not in KINDS:
            raise ExperimentError(f"{self.name}.predicts: {unknown('kind', self.predicts, KINDS)}")
        self.is_ours = isinstance(subject.model, Baseline)
        self._layout = "brief" if self.is_ours else material.layout(subject)
        self.readout: Readout | None = None
        self.encoding = Encoding(material, subject)
        self._inputs: Callable[[Array], Array] = partial(
            material.sensors.reduced, names=material.sensors.names
        )
        has_state = bool(material.quantities.scored)
        if self.predicts == "latent":
            if not subject.offers("encode"):
                raise ExperimentError(
                    f"{self.name} predicts latents, so it needs the method encode, "
                    "from which a readout learns what they mean."
                )
            self._inputs = self.encoding.of_rows
        if not has_state and self.predicts != KINDS[0]:
            raise ExperimentError(
                f"{self.name} predicts {self.predicts}, but the dataset has no state to score."
            )
        direct = self.predicts == STATE or (
            self.predicts == KINDS[0] and material.sensors.show_the_state
        )
        if has_state and not direct:
            self.readout = Readout(material, self._inputs)
            self.readout.charge(self.name)

    def forecast(self, shown: Shown, watch: Watcher | None = None) -> Forecast:
        """What follows the steps that are shown, under the actions that are."""
        context, steps = shown.rows.shape[1], shown.action_rows.shape[1] + 1
        material, parts = self.material, []
        batches = material.batches(len(shown), steps if self.predicts == KINDS[0] else context)
        for batch in [slice(0, len(shown))] if self.is_ours else batches:
            data = material.hand(self.name, shown[batch], self._layout)
            answer = call(material, self.subject, "predict", data)
            size = (len(shown[batch]), steps - context)
            parts.append(self._as_state(answer, size, watch and partial(watch, batch)))
            material.context.progress(batch.start / len(shown), f"predicting with {self.name}")
        stds: list[Any] = [part.std for part in parts]
        return Forecast(
            np.concatenate([part.state for part in parts]),
            None if any(each is None for each in stds) else np.concatenate(stds),
        )

    def floor(self, rows: Array) -> tuple[str, Array]:
        """The readout on what really happened at these rows, and that oracle's name."""
        assert self.readout
        name, channels = floor_of(self.name), self.material.context.channels
        channels.grant(name, reads=[FUTURE])
        channels.spend(name, train_units=self.material.count("train"), parameters=None)
        self.readout.charge(name)
        every, places = np.unique(rows, return_inverse=True)
        return name, self.readout(self._inputs(every))[places.reshape(rows.shape)]

    def _as_state(self, answer: Any, size: tuple[int, int], watch: Any) -> Forecast:
        called, sensors = f"{self.name}.predict", self.material.sensors
        if self.predicts == STATE:
            return Forecast(
                *with_spread(called, answer, (*size, len(self.material.quantities.angular)))
            )
        if self.predicts == "latent":
            assert self.readout
            latents = with_spread(called, answer, (*size, ...))[0]
            if latents.shape[-1] != self.encoding.width:
                raise ExperimentError(
                    f"{called} gave latents of {latents.shape[-1]} numbers, "
                    f"but {self.name}.encode gives {self.encoding.width}."
                )
            return Forecast(self.readout(latents))
        means, stds = self._observations(called, answer, size)
        if watch:
            watch(means)
        if self.readout:
            return Forecast(self.readout(sensors.reduce(means)))
        if not sensors.show_the_state:
            return Forecast(np.empty((*size, 0)))
        spread = all(each is not None for each in stds.values())
        return Forecast(sensors.state_in(means), sensors.state_in(stds) if spread else None)

    def _observations(
        self, called: str, answer: Any, size: tuple[int, int]
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        names = self.material.sensors.names
        if len(names) == 1 and not isinstance(answer, Mapping):
            answer = {names[0]: answer}
        if not isinstance(answer, Mapping) or not set(names) <= set(answer):
            raise ExperimentError(
                f"Expected {called} to return a dict with each sensor ({listing(names)}); "
                "to test it on fewer, set sensors."
            )
        means, stds = {}, {}
        for name in names:
            shape = (*size, *self.material.step_shape(name, self._layout))
            try:
                means[name], stds[name] = with_spread(called, answer[name], shape)
            except ExperimentError as error:
                if hasattr(self.subject.model, "predicts"):
                    raise
                raise ExperimentError(
                    f"{error} If it predicts no observations, set its attribute predicts to "
                    "'state' or 'latent'."
                ) from None
            if self._layout == "chw" and name in self.material.sensors.cameras:
                means[name] = np.moveaxis(means[name], -3, -1) * 255
        return means, stds


def floor_of(method: str) -> str:
    """The name of the oracle that puts the true future through a method's readout."""
    return f"{method}/floor"
