"""One run's episodes: the steps and windows of each split, and distances between states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..basics.errors import InputError, UnsupportedError, listing
from ..contract.experiment import Context
from ..datasets.splits import SPLITS
from ..episodes.episode_set import EpisodeSet
from ..numerics.arrays import Array
from .config import EpisodesConfig
from .quantities import Quantities
from .source import Source, source_of

MOST_TRAINING_WINDOWS = 20_000
IN_A_REHEARSAL = 3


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


def places_in(episodes: EpisodeSet) -> tuple[Array, Array, Array]:
    """For each row: the index of its episode, its step in that, and whether it is visible."""
    episode_of = np.repeat(np.arange(len(episodes.ids)), episodes.lengths)
    step_of = np.arange(len(episode_of)) - episodes.starts[episode_of]
    visible = np.ones(len(step_of), bool) if episodes.visible is None else episodes.visible
    return episode_of, step_of, visible


class EpisodeSplits:
    """A row is a step's place among those of all the episodes, one episode after another."""

    def __init__(self, config: EpisodesConfig, context: Context, source: Source | None) -> None:
        """In `splits`, 'test' is whichever split of the data the context has scored."""
        self.context = context
        find = partial(source_of, config, context)
        source = source or context.once(f"{context.split} episodes", find)
        self.episodes = episodes = source.episodes
        self.splits, self.traits = source.splits, source.traits
        self._training: tuple[Callable[[Array], Array], str] | None = None
        self.original = source.original or episodes
        """The episodes without those that were added only to be scored, such as a shift's."""
        self.config = config = config.fitted_to(self.original)
        self.drawing = replace(context, seed=0) if episodes.splits else context
        """The source of chance in scoring. On a dataset's own splits, all seeds share it."""
        self.rng = self.drawing.rng
        drawn = f"{config.split_by}, drawn by worldlab for each seed"
        chosen_by = episodes.splits.chosen_by if episodes.splits else drawn
        skipped = f" in steps of {config.frame_skip}" if config.frame_skip > 1 else ""
        self.source = f"{context.split} episodes{skipped}, split by {chosen_by}"
        self.episode_of, self.step_of, self.visible = places_in(episodes)
        self.quantities = Quantities(episodes, config.quantities)

    def count(self, split: str) -> int:
        """The episodes of a split. The parts of one recording count once."""
        return len({self.episodes.ids[index] for index in self.splits[split]})

    def units(self, rows: Array) -> Array:
        """The name of each row's episode."""
        return np.array(self.episodes.ids)[self.episode_of[rows]]

    def rows(self, split: str) -> Array:
        """A split's visible steps, at the config's stride."""
        return self._every_row(split)[: IN_A_REHEARSAL if self.context.rehearsing else None]

    def in_split(self, split: str) -> Array:
        """Whether each row belongs to a split."""
        return np.isin(self.episode_of, self.splits[split])

    def windows(
        self, split: str, steps: int, context: int, most: int, *, end: bool = False
    ) -> Array:
        """The rows (window, step) of windows in a split whose first `context` steps are visible.

        With `end`, so is their last.
        """
        starts = np.flatnonzero(self.in_split(split) & (self.episodes.steps_left >= steps))
        seen = [*range(context), *([steps - 1] if end else [])]
        starts = starts[self.visible[starts[:, None] + seen].all(axis=1)]
        if not len(starts):
            raise UnsupportedError(
                f"No {split} episode has {context} visible steps with {steps - context} after them"
                + (", of which the last is visible." if end else ".")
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

    def restrict_training(self, allowed: Callable[[Array], Array], words: str) -> None:
        """Fit only on windows (window, step) that are `allowed`, which `words` describe."""
        self._training = (allowed, words)

    def at_most(self, rows: Array, most: int, purpose: str) -> Array:
        """The rows, or so many of them drawn at random, in order."""
        if self.context.rehearsing:
            return rows[:IN_A_REHEARSAL]
        return np.sort(self.rng(purpose).permutation(rows)[:most])

    def fitting_windows(self, steps: int) -> list[Array]:
        """The rows of the windows of train and of dev."""
        context = min(self.config.context, steps)
        return [self.windows(s, steps, context, MOST_TRAINING_WINDOWS) for s in SPLITS[:2]]

    def distances(self, predicted: Array, true: Array) -> dict[str, Array]:
        """Each scored quantity's distance in its own units, and under '' one for all of them.

        That is their mean in standard deviations of the training steps. Where the world says
        which quantity is observed, it is that one's distance instead.
        """
        return self.sizes(self.quantities.errors(predicted, true))

    @np.errstate(over="ignore")
    def sizes(self, errors: Array) -> dict[str, Array]:
        """The same, from differences."""
        found = {name: np.sqrt(each) for name, each in self.quantities.summed(errors**2).items()}
        if (observed := self.traits.observed) in found:
            return {"" if name == observed else name: each for name, each in found.items()}
        scaled = [found[name] / spread for name, spread in self.spreads.items()]
        return found | ({"": np.mean(scaled, axis=0)} if scaled else {})

    @cached_property
    def spreads(self) -> dict[str, float]:
        """The standard deviation of each scored quantity that moves in the training steps."""
        return self.quantities.spreads(self._every_row("train"))

    def without(self, condition: str) -> str:
        """The end of a population that says which quantities the distance under '' lacks.

        It keeps that mean from being averaged with another seed's that has them.
        """
        still = [name for name in self.quantities.scored if name not in self.spreads]
        return f", without {listing(still)}" if still and not condition else ""

    def _every_row(self, split: str) -> Array:
        wanted = self.in_split(split) & self.visible & (self.step_of % self.config.stride == 0)
        if not wanted.any():
            raise InputError(f"No step of the {split} episodes is visible.")
        return np.flatnonzero(wanted)
