"""One run's episodes: their windows, and what each method is handed of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..basics.errors import ExperimentError, InputError, UnsupportedError, listing, unknown
from ..contract.budget import Inputs
from ..contract.experiment import Context
from ..contract.records import Result
from ..datasets.splits import SPLITS
from ..numerics.arrays import Array, LazyRows
from .config import DATA, TEST_EPISODES, EpisodesConfig
from .quantities import Quantities
from .sensors import Sensors
from .source import Source, source_of

if TYPE_CHECKING:  # it needs torch, which a test's declaration must not load
    from ..models.under_test import ModelUnderTest

STATE, FUTURE, STEP = "state", "future", "step"
MOST_TRAINING_WINDOWS = 20_000

IN_A_REHEARSAL = 3
_OCCLUDER_SHADE = 128


@dataclass(frozen=True)
class Windows:
    """What a method is to see: rows of the dataset (row, step), and those of its actions.

    Nothing is shown of a `blank` step. Over a `covered` one's frames, the `occluder` is drawn: its
    left, top, right and bottom, as fractions of the frame. An action at row −1 is 0.
    """

    rows: Array
    action_rows: Array
    blank: Array | None = None
    covered: Array | None = None
    occluder: tuple[float, float, float, float] = (0, 0, 1, 1)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def future(self) -> Array:
        """The rows (row, horizon) to which the actions after the context led."""
        return self.action_rows[:, self.rows.shape[1] - 1 :] + 1

    def __getitem__(self, some: Any) -> Self:
        arrays = {key: each for key, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **{key: each[some] for key, each in arrays.items()})


class Harness:
    """Budgets are enforced here: `hand` reads only the channels that a method was granted."""

    def __init__(
        self, config: EpisodesConfig, context: Context, source: Source | None = None
    ) -> None:
        """In `splits`, 'test' is whichever split of the data the context has scored."""
        self.context = context
        find = partial(source_of, config, context)
        source = source or context.once(f"{context.split} episodes", find)
        self.episodes = episodes = source.episodes
        self.splits, self.traits = source.splits, source.traits
        self._told: dict[str, Array] = {}
        self._training: tuple[Callable[[Array], Array], str] | None = None
        self.config = config = config.fitted_to(episodes)
        self.drawing = replace(context, seed=0) if episodes.splits else context
        """The source of chance in scoring. On a dataset's own splits, all seeds share it."""
        self.rng = self.drawing.rng
        drawn = f"{config.split_by}, drawn by worldlab for each seed"
        chosen_by = episodes.splits.chosen_by if episodes.splits else drawn
        self.source = f"{context.split} episodes, split by {chosen_by}"
        self.episode_of = np.repeat(np.arange(len(episodes.ids)), episodes.lengths)
        self.step_of = np.arange(len(self.episode_of)) - episodes.starts[self.episode_of]
        everywhere = np.ones(len(self.step_of), bool)
        self.visible = everywhere if episodes.visible is None else episodes.visible
        self.quantities = Quantities(episodes, config.quantities)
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

    def count(self, split: str) -> int:
        """The episodes of a split. The parts of one recording count once."""
        return len({self.episodes.ids[index] for index in self.splits[split]})

    def units(self, rows: Array) -> Array:
        """The name of each row's episode."""
        return np.array(self.episodes.ids)[self.episode_of[rows]]

    def rows(self, split: str) -> Array:
        """A split's visible steps, at the config's stride."""
        wanted = self.in_split(split) & self.visible & (self.step_of % self.config.stride == 0)
        if not wanted.any():
            raise InputError(f"No step of the {split} episodes is visible.")
        return np.flatnonzero(wanted)[: IN_A_REHEARSAL if self.context.rehearsing else None]

    def in_split(self, split: str) -> Array:
        """Whether each row belongs to a split."""
        return np.isin(self.episode_of, self.splits[split])

    def windows(self, split: str, steps: int, context: int, most: int) -> Array:
        """The rows (window, step) of windows in a split whose first `context` steps are visible."""
        starts = np.flatnonzero(self.in_split(split) & (self.episodes.steps_left >= steps))
        starts = starts[self.visible[starts[:, None] + np.arange(context)].all(axis=1)]
        if not len(starts):
            raise UnsupportedError(
                f"No {split} episode has {context} visible steps with {steps - context} after them."
            )
        if self._training and split != "test" and not self.context.rehearsing:
            allowed, words = self._training
            if not len(starts := starts[allowed(starts[:, None] + np.arange(steps))]):
                raise UnsupportedError(
                    f"The {split} episodes have no window of {steps} steps {words}, so nothing "
                    "can be trained; record more episodes, or with another policy."
                )
        return self.at_most(starts, most, f"windows {split}")[:, None] + np.arange(steps)

    def to_predict(self, split: str = "test") -> Windows:
        """A split's windows, with their context and the recorded actions."""
        config = self.config
        rows = self.windows(split, config.window, config.context, config.windows)
        return Windows(rows[:, : config.context], rows[:, :-1])

    def start_of(self, windows: Windows) -> Array:
        """The state (row, 1, column) at the end of the context, as far as the sensors tell it."""
        if self.traits.read_state:
            return self.traits.read_state(self.observations(windows))[:, -1:]
        return self.quantities.values[windows.rows[:, -1:]]

    def observations(self, windows: Windows) -> Array:
        """What the first sensor shows."""
        return self._sensor(self.sensors.names[0], windows, "brief", slice(None))

    def distances(self, predicted: Array, true: Array) -> dict[str, Array]:
        """Each scored quantity's distance in its own units, and under '' one for all of them.

        That is their mean in standard deviations of the training steps. Where the world says
        which quantity is observed, it is that one's distance instead.
        """
        found = {name: np.sqrt(e) for name, e in self.quantities.squared(predicted, true).items()}
        if (observed := self.traits.observed) in found:
            return {"" if name == observed else name: each for name, each in found.items()}
        scaled = [found[name] / spread for name, spread in self.spreads.items()]
        return found | ({"": np.mean(scaled, axis=0)} if scaled else {})

    @cached_property
    def spreads(self) -> dict[str, float]:
        """The standard deviation of each scored quantity that moves in the training steps."""
        return self.quantities.spreads(self.rows("train"))

    def without(self, condition: str) -> str:
        """The end of a population that says which quantities the distance under '' lacks.

        It keeps that mean from being averaged with another seed's that has them.
        """
        still = [name for name in self.quantities.scored if name not in self.spreads]
        return f", without {listing(still)}" if still and not condition else ""

    def tell(self, channel: str, by_episode: Array) -> None:
        """Hold a channel that has one row for each episode, for the models that declare it."""
        self._told[channel] = by_episode
        self.context.channels.add(channel, {})

    def restrict_training(self, allowed: Callable[[Array], Array], words: str) -> None:
        """Fit only on windows (window, step) that are `allowed`, which `words` describe."""
        self._training = (allowed, words)

    def at_most(self, rows: Array, most: int, purpose: str) -> Array:
        """The rows, or so many of them drawn at random, in order."""
        if self.context.rehearsing:
            return rows[:IN_A_REHEARSAL]
        return np.sort(self.rng(purpose).permutation(rows)[:most])

    def batches(self, rows: int, steps: int) -> list[slice]:
        """Some rows of so many steps, in the batches that a model gets."""
        size = self.config.batch_size or self.sensors.rows_in_a_batch(steps)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def grant(self, subject: "ModelUnderTest", reads: Collection[str]) -> None:
        """Record a model's budget: what it declares, or else `reads`, and the state to train on."""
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

    def fitting_windows(self, steps: int) -> list[Array]:
        """The rows of the windows of train and of dev."""
        context = min(self.config.context, steps)
        return [self.windows(s, steps, context, MOST_TRAINING_WINDOWS) for s in SPLITS[:2]]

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
