"""A test is a world, a model and a scorer. The harness brings the first two."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

import numpy as np

from ..contract.experiment import Context
from ..contract.records import Record, Result
from ..numerics.arrays import Array
from .asking.forecaster import Forecaster
from .config import BASELINES, LEARNED, EpisodesConfig
from .episode_splits import Windows
from .harness import Harness
from .means import mean_of
from .rollouts import KeptRollouts

if TYPE_CHECKING:
    from ..models.under_test import ModelUnderTest

C = TypeVar("C", bound=EpisodesConfig)


class Scorer(Generic[C]):
    """What one test measures. A run makes one, and gives it the model and then each baseline."""

    asks: Sequence[str] = ("predict",)
    """The model must offer one of these methods."""
    baselines: Sequence[str] = (*BASELINES, LEARNED)
    """Those of the harness's own that stand beside it."""
    taken: Sequence[str] = ()
    """Further methods that it stores results of, whose names a model therefore cannot have."""

    def __init__(self, harness: Harness) -> None:
        self.harness, self.config = harness, cast(C, harness.config)

    @classmethod
    def set_up(cls, config: C, context: Context) -> Self | None:
        """One for a run. None if a rehearsal has, by chance, nothing to score."""
        return cls(Harness(config, context))

    def rivals(self) -> Mapping[str, Any]:
        """Further baselines by name, written as a user's model is: by default, the world's own."""
        own = self.harness.traits.baselines
        return {name: model for name, model in own.items() if hasattr(model, "predict")}

    @property
    def steps_to_fit_on(self) -> int:
        """The length of the windows that a model's `fit` gets."""
        return self.config.window

    def take(self, model: "ModelUnderTest") -> Iterable[Record]:
        """The results of one model, which has been granted its budget and fitted."""
        return self.score(Forecaster(self.harness, model))

    def score(self, method: Forecaster) -> Iterable[Record]:
        """The results of one method that predicts."""
        raise NotImplementedError

    def summary(self) -> Iterable[Record]:
        """Whatever else the run stores, once every method has been scored."""
        return ()

    @cached_property
    def windows(self) -> Windows:
        """The test windows, for `method.forecast`."""
        return self.harness.to_predict()

    @cached_property
    def true(self) -> Array:
        """The states (window, horizon, column) that really followed their contexts."""
        return self.harness.quantities.values[self.windows.future]

    @cached_property
    def units(self) -> Array:
        """The name of each window's episode."""
        return self.harness.units(self.windows.rows[:, 0])

    @cached_property
    def rollouts(self) -> KeptRollouts:
        """Some of those windows, in which to keep what each method predicts."""
        rows = np.hstack([self.windows.rows, self.windows.future])
        return KeptRollouts(self.harness, rows, self.config.context)

    def mean(self, values: Array, **fields: Any) -> Iterator[Result]:
        """From a value for each window, the results for all of them and for each episode."""
        usual = {"population": f"windows of {self.harness.source}"}
        return mean_of(values, self.units, **usual | fields)
