"""What each method is handed of a run's episodes."""

import copy
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..basics.errors import ExperimentError, unknown
from ..contract.budget import Inputs
from ..contract.experiment import Context
from ..contract.records import Result
from ..datasets.splits import SPLITS
from ..episodes.episode_set import EpisodeSet
from ..numerics.arrays import Array, LazyRows
from .config import DATA, TEST_EPISODES, EpisodesConfig
from .episode_splits import EpisodeSplits, Windows, places_in
from .quantities import Quantities
from .sensors import Sensors
from .source import Source

if TYPE_CHECKING:  # it needs torch, which a test's declaration must not load
    from ..models.under_test import ModelUnderTest

STATE, FUTURE, STEP = "state", "future", "step"
_OCCLUDER_SHADE = 128


class Harness(EpisodeSplits):
    """Budgets are enforced here: `hand` reads only the channels that a method was granted."""

    def __init__(
        self, config: EpisodesConfig, context: Context, source: Source | None = None
    ) -> None:
        super().__init__(config, context, source)
        episodes, config = self.episodes, self.config
        self._told: dict[str, Array] = {}
        self.unit_results: list[Result] = []
        """Those of the methods that have been scored so far."""
        self.sensors = Sensors(
            episodes, config.sensors, self.quantities, self.rows("train"), self.traits
        )

        # A sole sensor is recorded as 'observations', so that budgets on any dataset read alike.
        self.channels = ["observations"] if len(config.sensors) == 1 else list(config.sensors)
        self.inputs = [*self.channels, *([] if episodes.actions is None else ["actions"])]
        for name in [*self.inputs, "visible", STEP, STATE, FUTURE]:
            context.channels.add(name, {}, privileged=name in (STATE, FUTURE))

    def summary(self) -> Iterator[Result]:
        """How many episodes the test has, on which its claims rest."""
        self.context.channels.grant(DATA)
        tested = self.count("test")
        yield Result(
            method=DATA, metric=TEST_EPISODES.name, value=tested, n=tested, population=self.source
        )

    def start_of(self, windows: Windows) -> Array:
        """The state (row, 1, column) at the end of the context, as far as the sensors tell it."""
        if self.traits.read_state:
            return self.traits.read_state(self.observations(windows))[:, -1:]
        return self.quantities.values[windows.rows[:, -1:]]

    def observations(self, windows: Windows) -> Array:
        """What the first sensor shows."""
        return self._sensor(self.sensors.names[0], windows, "brief", slice(None))

    def showing(self, episodes: EpisodeSet) -> Self:
        """One that hands out steps of other episodes, with the same budgets and fits."""
        other = copy.copy(self)
        other.episodes, other.sensors = episodes, self.sensors.of(episodes)
        other.quantities = Quantities(episodes, self.quantities.scored)
        other.episode_of, other.step_of, other.visible = places_in(episodes)
        return other

    def tell(self, channel: str, by_episode: Array) -> None:
        """Hold a channel that has one row for each episode, for the models that declare it."""
        self._told[channel] = by_episode
        self.context.channels.add(channel, {})

    def batches(self, rows: int, steps: int, most: int | None = None) -> list[slice]:
        """Some rows of so many steps, in the batches that a model gets.

        Unless the config sets their size, none has more than `most` rows.
        """
        size = self.config.batch_size or min(self.sensors.rows_in_a_batch(steps), most or rows or 1)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def grant(self, subject: "ModelUnderTest", reads: Collection[str]) -> None:
        """Record a model's budget: what it declares, or else `reads`, and the state to train on."""
        if (skip := getattr(subject.model, "frame_skip", None)) not in (
            None,
            self.config.frame_skip,
        ):
            raise ExperimentError(
                f"{subject.name} takes {skip} recorded steps as one, so set frame_skip={skip}."
            )
        held = [*self.sensors.names, "observations", *self.inputs, "visible", STATE, *self._told]
        predicts_state = getattr(subject.model, "predicts", "") == STATE or subject.offers("track")
        taught = [STATE] if subject.train and predicts_state else []
        self.context.channels.grant(
            subject.name,
            reads=self.as_channels(subject.declared("reads", reads, held)),
            supervision=self.as_channels(subject.declared("supervision", taught, held)),
        )

    def seed(self, subject: "ModelUnderTest") -> None:
        """Start whatever a model draws from at the same place, each time that this is called."""
        subject.generators.seed(int(self.rng("samples").integers(2**32)))

    def sensors_of(self, method: str) -> list[str]:
        """The sensors that a method reads."""
        return self._as_sensors(self.context.channels.budgets[method].reads)

    def layout(self, subject: "ModelUnderTest") -> str:
        """How a model takes its frames."""
        if getattr(subject.model, "layout", None) == "brief":
            return "brief"
        layout = self.config.layout or getattr(subject.model, "layout", "hwc")
        if layout not in ("hwc", "chw"):
            raise ExperimentError(f"{subject.name}: {unknown('layout', layout, ['hwc', 'chw'])}")
        return layout

    def hand(self, method: str, shown: Windows, layout: str, split: str = "test") -> Inputs:
        """A batch of a method's channels. The layout 'brief' has frames as our baselines take them.

        On train and dev its supervision comes too, and frames are read only when they are indexed.
        """
        budget, fitting = self.context.channels.budgets[method], split != "test"
        channels = budget.reads | (budget.supervision if fitting else set())
        arrays: dict[str, Any] = {}
        for name in self._as_sensors(channels):
            read = partial(self._sensor, name, shown, layout)
            lazy = fitting and name in self.sensors.cameras and layout != "brief"
            shape = (*shown.rows.shape, *self.step_shape(name, layout))
            arrays[name] = LazyRows(shape, read) if lazy else read(slice(None))
            if len(self.sensors.names) == 1:
                arrays["observations"] = arrays[name]
        if (actions := self.episodes.actions) is None:  # their shape still tells the horizon
            arrays["actions"] = np.zeros((*shown.action_rows.shape, 0))
        elif "actions" in channels:
            arrays["actions"] = actions[shown.action_rows]
            arrays["actions"][shown.action_rows < 0] = 0
        if "visible" in channels:
            arrays["visible"] = self._seen(shown)
        if STATE in channels:
            arrays[STATE] = self.quantities.values[shown.rows]
        if STEP in channels:
            arrays[STEP] = self.step_of[shown.rows]
        for name in channels & self._told.keys():
            arrays[name] = self._told[name][self.episode_of[shown.rows[:, 0]]]
        return Inputs(method, split, arrays, budget.supervision - budget.reads)

    def for_fitting(self, method: str, windows: Sequence[Array], layout: str) -> list[Inputs]:
        """Those windows, whole."""
        return [
            self.hand(method, Windows(rows, rows[:, :-1]), layout, split)
            for split, rows in zip(SPLITS, windows, strict=False)
        ]

    def fit(self, subject: "ModelUnderTest", steps: int) -> None:
        """Train a model on windows if that was asked for, and record what it spent."""
        train, dev = (Inputs(subject.name, split, {}) for split in SPLITS[:2])
        if subject.train:
            windows = self.fitting_windows(steps)
            train, dev = self.for_fitting(subject.name, windows, self.layout(subject))
        subject.fit(train, dev, self.count("train"))
        self.seed(subject)

    def step_shape(self, sensor: str, layout: str) -> tuple[int, ...]:
        """The shape of one step of a sensor, in a layout."""
        shape = self.sensors.shape(sensor)
        return (shape[2], *shape[:2]) if layout == "chw" and len(shape) == 3 else shape

    def _seen(self, shown: Windows) -> Array:
        seen = self.visible[shown.rows]
        for hidden in (shown.blank, shown.covered):
            seen &= True if hidden is None else ~hidden
        return seen

    def _sensor(self, name: str, shown: Windows, layout: str, some: Any) -> Array:
        shown = shown[some]
        rows = (
            shown.rows
            if shown.blank is None
            else np.where(shown.blank, shown.rows[:, :1], shown.rows)
        )
        if name in self.sensors.vectors or layout == "brief":
            return np.where(self._seen(shown)[..., None], self.sensors.brief(name, rows), 0)
        frames = self.sensors.read(name, rows)
        if shown.covered is not None:
            height, width = frames.shape[-3:-1]
            left, top, right, bottom = np.rint(np.multiply(shown.occluder, [width, height] * 2))
            frames[shown.covered, int(top) : int(bottom), int(left) : int(right)] = _OCCLUDER_SHADE
        if shown.blank is not None:
            frames[shown.blank] = 0
        return np.moveaxis(frames, -1, -3) / np.float32(255) if layout == "chw" else frames

    def as_channels(self, names: Sequence[str]) -> set[str]:
        """'observations' stands for every sensor, and a sole sensor's name for 'observations'."""
        every = {"observations", *(self.sensors.names if len(self.channels) == 1 else ())}
        return {each for name in names for each in (self.channels if name in every else [name])}

    def _as_sensors(self, channels: Collection[str]) -> list[str]:
        pairs = zip(self.sensors.names, self.channels, strict=True)
        return [sensor for sensor, channel in pairs if channel in channels]
