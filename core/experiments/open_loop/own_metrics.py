"""A user's own metrics, of the predicted and the true values of what their model predicts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...basics.blame import blamed
from ...basics.errors import ExperimentError, unknown
from ...contract.records import Metric
from ...harness.asking.forecaster import LATENT, Forecaster
from ...harness.asking.sampling import MeanOfDraws, Values
from ...harness.harness import STATE
from ...models.answers import checked
from ...numerics.arrays import Array
from ...settings.user_code import UserCode


class OwnMetrics:
    """They get arrays as the user's `model` does. `rows` (window, horizon) are to be predicted."""

    def __init__(self, named: Mapping[str, UserCode], model: Forecaster, rows: Array) -> None:
        self._model, self._rows, self._functions = model, rows, {}
        for name, code in named.items():
            with blamed(f"Importing {code.object}"):
                self._functions[name] = code.load(model.harness.context.objects)
        self._values: dict[str, list[Array]] = {}
        sensors, state = model.harness.sensors, model.harness.quantities.values
        observed = sensors.vectors.get(sensors.names[0]) if len(sensors.names) == 1 else None
        self.space = model.predicts
        """What is predicted. A sole sensor that has the state's very columns is the state."""
        if named and self.space != LATENT and np.array_equal(observed, state):  # type: ignore[arg-type]
            self.space = STATE

    def declared(self) -> Iterator[Metric]:
        """Each with the direction that its attribute `better` gives."""
        for name, function in self._functions.items():
            better: Any = getattr(function, "better", "")
            if better not in ("lower", "higher", ""):
                sentence = unknown("direction", better, ["lower", "higher"])
                raise ExperimentError(f"The metric {name}.better: {sentence}")
            yield Metric(name, "The user's own", better)

    def add(self, batch: slice, predicted: MeanOfDraws) -> None:
        """Score one batch of the user's model, or of a baseline where that predicts the same."""
        if not self._functions:
            return
        rows, values = self._rows[batch], predicted.mean()
        true = self._true(rows, list(values))
        for name, function in self._functions.items():
            with blamed(f"The metric {name}"):
                answer = function(self._given(values), self._given(true))
            found = checked(f"the metric {name}", answer, rows.shape)
            self._values.setdefault(name, []).append(found)

    def taken(self) -> dict[str, Array]:
        """Each metric (window, horizon) of the batches since the last call."""
        values, self._values = self._values, {}
        return {name: np.concatenate(parts) for name, parts in values.items()}

    def _true(self, rows: Array, names: list[str]) -> Values:
        harness = self._model.harness
        if names == [STATE]:
            return {STATE: harness.quantities.values[rows]}
        if self.space == LATENT and self._model.encoding:
            return {LATENT: self._model.encoding.whole(rows)}
        return {name: harness.sensors.read(name, rows).astype(float) for name in names}

    def _given(self, values: Values) -> Any:
        model, given = self._model, {}
        for name, each in values.items():
            chw = model.layout == "chw" and name in model.harness.sensors.cameras
            given[name] = model.subject.given(np.moveaxis(each, -1, -3) / 255 if chw else each)
        return given if len(given) > 1 else given.popitem()[1]
