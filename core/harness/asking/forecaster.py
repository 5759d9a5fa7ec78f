"""A model's predictions as the state, whether it predicts state, observations or latents."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...basics.errors import ExperimentError, listing, unknown
from ...contract.budget import Inputs
from ...contract.records import Result
from ...models.answers import with_spread
from ...numerics.arrays import Array
from ..baselines.handcrafted import Baseline
from ..episode_splits import Windows
from ..harness import FUTURE, STATE, Harness
from .encoding import Encoding, call
from .forecast import Forecast
from .readout import Readout
from .sampling import REPEATABLE, MeanOfDraws, Noise, Values

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

OBSERVATIONS, LATENT = "observations", "latent"
KINDS = (OBSERVATIONS, STATE, LATENT)

Watcher = Callable[[slice, MeanOfDraws], None]
"""Is shown what the model predicts for each batch, before that becomes the state."""
Answer = tuple[Values, Mapping[str, Array | None]]
"""Values, and the standard deviation of those that have one."""


class Forecaster:
    """A fitted model or baseline, whose predictions it turns into states. A scorer is given one.

    With the `method` 'track' it gives the state at the steps that are shown, and not after them. A
    test that already has the model's `encoding` passes it, so that it is reduced only once.
    """

    def __init__(
        self,
        harness: Harness,
        subject: "ModelUnderTest",
        method: str = "predict",
        encoding: Encoding | None = None,
    ) -> None:
        self.harness, self.subject, self.name = harness, subject, subject.name
        self._method = method
        self._samples = 2 if harness.context.rehearsing else harness.config.samples
        declared = getattr(subject.model, "predicts", OBSERVATIONS)
        self.predicts = STATE if method == "track" else declared
        if self.predicts not in KINDS:
            raise ExperimentError(f"{self.name}.predicts: {unknown('kind', self.predicts, KINDS)}")
        self.is_ours = isinstance(subject.model, Baseline)
        self.layout = harness.layout(subject)
        self.noise = Noise()
        self.readout: Readout | None = None
        self.encoding = encoding
        has_state = bool(harness.quantities.scored)
        if self.predicts == LATENT and not subject.offers("encode"):
            raise ExperimentError(
                f"{self.name} predicts latents, so it needs the method encode, "
                "from which a readout learns what they mean."
            )
        if not has_state and self.predicts != OBSERVATIONS:
            raise ExperimentError(
                f"{self.name} predicts {self.predicts}, but the dataset has no state to score."
            )
        if self.predicts == LATENT:
            self.encoding = encoding or Encoding(harness, subject)
        told = self.predicts == OBSERVATIONS and harness.sensors.tell_the_state
        if has_state and not (told or self.predicts == STATE):
            self.readout = Readout(harness, self.encoding if self.predicts == LATENT else None)
            self.readout.charge(self.name)

    def forecast(self, shown: Windows, watch: Watcher | None = None) -> Forecast:
        """Predict the states that follow each window's context, under that window's actions.

        A model that samples starts from the same noise in every call.
        """
        harness, context = self.harness, shown.rows.shape[1]
        steps = shown.action_rows.shape[1] + 1
        frames = steps if self.predicts == OBSERVATIONS else context
        latents = steps if self.predicts == LATENT else context
        most = self.encoding.most(latents) if self.encoding else None
        batches = harness.batches(len(shown), frames, most)
        if self.is_ours:
            batches = [slice(0, len(shown))]
        else:
            self.notice_noise(shown[batches[0]])
            harness.seed(self.subject)
        parts, extra = [], harness.rng("spread of samples")
        for batch in batches:
            parts.append(self._futures(shown[batch], watch and partial(watch, batch), extra))
            harness.context.progress(batch.start / len(shown), f"predicting with {self.name}")
        futures, stds = zip(*parts, strict=True)
        every, meanings = np.concatenate(futures, axis=1), harness.quantities.meanings
        if self.noise.random:
            return Forecast.of_samples(every, meanings)
        spread = all(each is not None for each in stds)
        return Forecast(every[0], meanings, np.concatenate(stds) if spread else None)

    def floors(self, rows: Array) -> Iterator[tuple[str, Forecast]]:
        """If its way to the state can err: an oracle's name, and that way from the true future."""
        harness, traits, channels = self.harness, self.harness.traits, self.harness.context.channels
        if harness.context.model_only:
            return
        if self.readout:
            state = self.readout.of_rows(rows)
        elif self.predicts == OBSERVATIONS and traits.read_state and self._scores_more():
            true = harness.quantities.values[np.concatenate([rows[..., :1] - 1, rows], axis=-1)]
            true = true[..., harness.quantities.columns[str(traits.observed)]]
            state = traits.read_state(true.reshape(-1, *true.shape[-2:]))[:, 1:]
            state = state.reshape(*rows.shape, -1)
        else:
            return
        channels.alike(name := f"{self.name}/floor", self.name, samples=None)
        channels.grant(name, reads=[FUTURE])
        yield name, Forecast(state, harness.quantities.meanings)

    def about_noise(self) -> Iterator[Result]:
        """For a model that samples, whether two futures can be given the same noise."""
        if self.noise.random:
            about: dict[str, Any] = {"metric": REPEATABLE.name, "population": "its first batch"}
            yield Result(method=self.name, value=self.noise.repeats, n=1, **about)

    def predicted(self, data: Inputs, size: tuple[int, int]) -> Values:
        """One future (row, horizon) in its own terms, from channels that the harness has handed."""
        return self._read(data, size)[0]

    def as_state(self, values: Values, seen: Array | None) -> Array:
        """That as the state. A world's own way to it needs the observations `seen` before."""
        return self._as_state(seen, values, dict.fromkeys(values))[0]

    def notice_noise(self, shown: Windows) -> None:
        """Find out whether it samples, by asking about these windows twice."""
        harness, ask = self.harness, self._asker(shown)
        find = partial(Noise.of, lambda: ask()[0], partial(harness.seed, self.subject))
        self.noise = harness.context.once(f"noise of {self.name}", find)
        if self.noise.random:
            harness.context.channels.budgets[self.name].samples = self._samples

    def _futures(
        self, shown: Windows, watch: Callable[[MeanOfDraws], None] | None, rng: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """One batch's states (sample, row, horizon, column), and the spread of a sole one."""
        ask, futures, mean = self._asker(shown), [], None
        meanings = self.harness.sensors.meanings | {STATE: self.harness.quantities.meanings}
        seen = self.harness.observations(shown) if self.harness.traits.read_state else None
        for _ in range(self._samples if self.noise.random else 1):
            values, stds = ask()
            state, std = self._as_state(seen, values, stds)
            if self.noise.random and std is not None:  # a mixture of Gaussians
                state = state + std * rng.normal(size=std.shape)
            futures.append(state)
            if watch and mean:
                mean.add(values)
            mean = mean or MeanOfDraws(values, meanings)
        if watch and mean:
            watch(mean)
        return np.stack(futures), std

    def _asker(self, shown: Windows) -> Callable[[], Answer]:
        data = self.harness.hand(self.name, shown, self.layout)
        steps = shown.rows.shape[1]
        size = (
            len(shown),
            steps if self._method == "track" else shown.action_rows.shape[1] + 1 - steps,
        )
        return partial(self._read, data, size)

    def _read(self, data: Inputs, size: tuple[int, int]) -> Answer:
        answer = call(self.harness, self.subject, self._method, data)
        called = f"{self.name}.{self._method}"
        if self.predicts == OBSERVATIONS:
            return self._observations(called, answer, size)
        columns = len(self.harness.quantities.meanings)
        scored = self.harness.quantities.scored_columns
        first = answer[0] if isinstance(answer, tuple) and answer else answer
        if self._method == "track" and getattr(first, "shape", ())[-1:] == scored.shape:
            parts = with_spread(called, answer, (*size, len(scored)))
            mean, std = (_among(scored, each, columns) for each in parts)
        else:
            width = columns if self.predicts == STATE else ...
            mean, std = with_spread(called, answer, (*size, width))
        if self.predicts == LATENT and self.encoding and mean.shape[-1] != self.encoding.width:
            raise ExperimentError(
                f"{called} gave latents of {mean.shape[-1]} numbers, "
                f"but {self.name}.encode gives {self.encoding.width}."
            )
        return {self.predicts: mean}, {self.predicts: std}

    def _as_state(
        self, seen: Any, values: Values, stds: Mapping[str, Any]
    ) -> tuple[Array, Array | None]:
        sensors = self.harness.sensors
        if self.predicts == STATE:
            return values[STATE], stds[STATE]
        if self.readout:
            inputs = values[LATENT] if self.predicts == LATENT else sensors.reduce(values)
            return self.readout(inputs), None
        if (traits := self.harness.traits).read_state:
            ((name, predicted),) = values.items()
            state = traits.read_state(np.concatenate([seen, predicted], axis=1))[:, seen.shape[1] :]
            columns = self.harness.quantities.columns[str(traits.observed)]
            spread = None if self._scores_more() else stds[name]
            return state, _among(columns, spread, state.shape[-1])
        if not sensors.show_the_state:
            rows = next(iter(values.values())).shape[:2]
            return np.zeros((*rows, len(self.harness.quantities.meanings))), None
        spread = all(each is not None for each in stds.values())
        return sensors.state_in(values), sensors.state_in(stds) if spread else None

    def _scores_more(self) -> bool:
        """Whether a quantity is scored that the world must work out from the observed one."""
        return self.harness.quantities.scored != [self.harness.traits.observed]

    def _observations(self, called: str, answer: Any, size: tuple[int, int]) -> Answer:
        names = self.harness.sensors.names
        if len(names) == 1 and not isinstance(answer, Mapping):
            answer = {names[0]: answer}
        if not isinstance(answer, Mapping) or not set(names) <= set(answer):
            raise ExperimentError(
                f"Expected {called} to return a dict with each sensor ({listing(names)}); "
                "to test it on fewer, set sensors."
            )
        means, stds = {}, {}
        for name in names:
            shape = (*size, *self.harness.step_shape(name, self.layout))
            try:
                means[name], stds[name] = with_spread(called, answer[name], shape)
            except ExperimentError as error:
                if hasattr(self.subject.model, "predicts"):
                    raise
                raise ExperimentError(
                    f"{error} If it predicts no observations, set its attribute predicts to "
                    "'state' or 'latent'."
                ) from None
            if self.layout == "chw" and name in self.harness.sensors.cameras:
                means[name] = np.moveaxis(means[name], -3, -1) * 255
        return means, stds


def _among(columns: Array, values: Any, width: int) -> Any:
    """Values as those columns of so many, of which the others are zero. None stays None."""
    if values is None:
        return None
    whole = np.zeros((*values.shape[:-1], width))
    whole[..., columns] = values
    return whole
