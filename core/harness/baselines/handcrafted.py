"""The handcrafted predictors of the state. Each is written as a user's model would be."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...contract.records import CurvePoint
from ...models.protocols import Data
from ...numerics.arrays import Array, section, sections
from ...numerics.linear import STRENGTHS, Ridge, Scaler
from ...numerics.meanings import Meanings
from ..harness import STATE, Harness

# A quantity is taken for another's rate if it explains this much of that one's changes.
_EXPLAINED = 0.75


class Baseline:
    """Predicts `horizon` steps of the state from `context` steps, with frames in brief."""

    predicts, layout, train_updates = STATE, "brief", 0

    def __init__(self, harness: Harness, context: int, horizon: int) -> None:
        self.harness, self.context, self.horizon = harness, context, horizon
        self.told = harness.sensors.tell_the_state
        self.meanings = harness.quantities.meanings

    def state(self, data: Data) -> Array:
        """The state at the steps of the context."""
        return self.harness.sensors.state_in(data) if self.told else data[STATE]


class NoChange(Baseline):
    """The state stays as it last was. Where the sensors do not tell it, this is an oracle."""

    train_units = 0

    @property
    def reads(self) -> list[str]:
        """The sensors, or the state if they do not tell it."""
        return ["observations" if self.told else STATE]

    def predict(self, data: Data) -> Array:
        return self.state(data)[:, -1:].repeat(self.horizon, axis=1)


class ConstantVelocity(NoChange):
    """Straight on from the last two steps."""

    def predict(self, data: Data) -> Array:
        state, ahead = self.state(data), 1 + np.arange(self.horizon)[:, None]
        return self.meanings.between(state[:, -1:], state[:, -2:-1], -ahead)


class RecordedVelocity(NoChange):
    """For one step of context: straight on, at the rates that the state itself has."""

    def __init__(self, harness: Harness, context: int, horizon: int) -> None:
        super().__init__(harness, context, horizon)
        self.train_units = harness.count("train")
        pairs = harness.quantities.values[harness.windows("train", 2, 2, 5000)]
        rates = pairs.mean(axis=1) * (harness.episodes.step_s or 0)
        changes = self.meanings.difference(pairs[:, 1], pairs[:, 0])
        left = np.stack([((rates - each[:, None]) ** 2).sum(axis=0) for each in changes.T])
        self.rate_of = left.argmin(axis=1)
        self.found = left.min(axis=1) < (1 - _EXPLAINED) * (changes**2).sum(axis=0)
        self.found &= self.meanings.magnitude | self.meanings.angular
        self.found &= not harness.traits.read_state  # which needs two steps for a rate

    def predict(self, data: Data) -> Array:
        last, ahead = self.state(data)[:, -1:], 1 + np.arange(self.horizon)[:, None]
        rates = np.where(self.found, last[..., self.rate_of], 0)
        return last + rates * self.harness.episodes.step_s * ahead


class Fitted(Baseline):
    """A baseline that learns the state, lifted, from the sensors and the actions."""

    reads, supervision = ("observations", "actions"), (STATE,)
    settings: Any = None
    """Whatever determines the fit, besides the data."""
    size: int
    """The numbers that were fitted."""

    def __init__(self, harness: Harness, context: int, horizon: int) -> None:
        super().__init__(harness, context, horizon)
        self.lifted = self.meanings.of_lifted
        episodes = harness.episodes
        actions = episodes.numbers().get("actions", np.empty((episodes.lengths.sum(), 0)))
        meanings = episodes.meanings.get("actions", Meanings([]))
        self._of_actions = meanings.features(actions[harness.in_split("train")])

    @property
    def window(self) -> int:
        """The steps of the windows that it is fitted on."""
        return self.context + self.horizon

    def train_on(self, train: Data, dev: Data) -> Iterable[CurvePoint]:
        """Fit it, giving any learning curves."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Array]:
        """All that was fitted."""
        return sections({"history": vars(self._history), "actions": vars(self._actions)})

    def load(self, arrays: Mapping[str, Array]) -> None:
        """The inverse of `arrays`."""
        self._history, self._actions = (
            Scaler(**section(arrays, k)) for k in ("history", "actions")
        )

    def standardise(self, train: Data) -> None:
        """Fit the scalers of the inputs."""
        self._history = Scaler.fit(self._raw_history(train))
        self._actions = Scaler.fit(self._raw_actions(train)[:, 0])

    def history(self, data: Data) -> Array:
        """The last step of the context, and the changes and actions before it: (row, feature)."""
        return self._history(self._raw_history(data))

    def controls(self, data: Data) -> Array:
        """The action that leads to each predicted step: (row, horizon, feature)."""
        return self._actions(self._raw_actions(data)[:, self.context - 1 :])

    def _raw_history(self, data: Data) -> Array:
        seen = self.harness.sensors.features(data)[:, : self.context]
        before = [np.diff(seen, axis=1), self._raw_actions(data)[:, : self.context - 1]]
        return np.hstack([seen[:, -1], *(e.reshape(len(e), e[0].size) for e in before)])

    def _raw_actions(self, data: Data) -> Array:
        return self._of_actions(np.atleast_3d(data["actions"]))


class Linear(Fitted):
    """For each step ahead, ridge regression on the context and the actions up to that step.

    All steps share one strength. Each with its own, the error could jump from one to the next,
    since dev episodes may do about as well with a good fit as with none.
    """

    def train_on(self, train: Data, dev: Data) -> Iterable[CurvePoint]:
        self.standardise(train)
        targets, dev_targets = self._targets(train), self._targets(dev)
        errors = np.zeros(len(STRENGTHS))
        for step, (inputs, tried) in enumerate(
            zip(self._inputs(train), self._inputs(dev), strict=True)
        ):
            wanted, scale = dev_targets[:, step], Scaler.fit(targets[:, step]).scale
            fits = Ridge.path(inputs, targets[:, step])
            errors += [(((fit(tried) - wanted) / scale) ** 2).mean() for fit in fits]
        best = STRENGTHS[[errors.argmin()]]
        steps = enumerate(self._inputs(train))
        self.fits = [Ridge.path(inputs, targets[:, step], best)[0] for step, inputs in steps]
        return ()

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | sections({str(at): vars(e) for at, e in enumerate(self.fits)})

    def load(self, arrays: Mapping[str, Array]) -> None:
        super().load(arrays)
        parts: list[Any] = [section(arrays, str(step)) for step in range(self.horizon)]
        self.fits = [Ridge(**each) for each in parts]
        self.size = sum(fit.weights.size + fit.intercept.size for fit in self.fits)

    def predict(self, data: Data) -> Array:
        steps = zip(self.fits, self._inputs(data), strict=False)  # a plan may be shorter
        outputs = np.stack([fit(inputs) for fit, inputs in steps], axis=1)
        if not self.told:
            return self.meanings.from_embedded(outputs)
        return self.meanings.from_lifted(self.meanings.lifted(self.state(data)[:, -1:]) + outputs)

    def _inputs(self, data: Data) -> Iterator[Array]:
        history, controls = self.history(data), self.controls(data)
        for step in range(1, controls.shape[1] + 1):
            yield np.hstack(
                [history, controls[:, :step].reshape(len(history), step * controls.shape[2])]
            )

    def _targets(self, data: Data) -> Array:
        """The change since the context where the sensors tell the state, or else the state."""
        later = data[STATE][:, self.context :]
        if not self.told:
            return self.meanings.embedded(later)
        state = np.concatenate([self.state(data)[:, self.context - 1, None], later], axis=1)
        points = self.meanings.lifted(state)
        return self.lifted.difference(points[:, 1:], points[:, :-1]).cumsum(axis=1)


class Population(Linear):
    """The same from the actions alone, for a harness that has no sensor."""

    def _raw_history(self, data: Data) -> Array:
        before = self._raw_actions(data)[:, : self.context - 1]
        constant = np.ones((len(before), 1))  # so that there is an input where there is no action
        return np.hstack([constant, before.reshape(len(before), before[0].size)])
