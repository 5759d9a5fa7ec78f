"""Where a run's episodes come from, and the part that each plays in it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..basics.blame import blamed
from ..basics.errors import ExperimentError, InputError, UnsupportedError, unknown
from ..contract.experiment import Context
from ..datasets.splits import DEV, SPLITS, TEST
from ..episodes.episode_set import EpisodeSet
from ..episodes.roles import Recording
from ..episodes.splitting import Splitting, kept_together
from ..models.answers import checked
from ..numerics.arrays import Array
from ..worlds.collecting import TESTED, Played, as_episodes, play, played
from ..worlds.environments import Simulator, opened
from ..worlds.shifts import Shift, check_alike, scored_in, shifted
from ..worlds.traits import Traits
from .config import EpisodesConfig
from .held_out import roles

# Where steps may be hidden, a rehearsal needs enough episodes for some to have a usable window.
_REHEARSED_IF_HIDDEN = 60


@dataclass(frozen=True)
class Source:
    """`splits` has the indices of the episodes for 'train', 'dev', 'test' and each replay."""

    episodes: EpisodeSet
    splits: dict[str, Array]
    traits: Traits = field(default_factory=Traits)
    original: EpisodeSet | None = None
    """The first of `episodes`, if others were added only to be scored. They alone bear on a fit."""


@dataclass(frozen=True)
class Recorded:
    """A seed's episodes. Those in `tested` were played in the world of the split that is scored.

    Whatever is fitted on was played in the unshifted world, and is the same for every split.
    """

    config: EpisodesConfig
    context: Context
    tested: list[Played]
    _unshifted: Simulator
    _recordings: list[Recording]
    _source: Source

    @contextmanager
    def simulator(self, arguments: Mapping[str, Any] | None = None) -> Iterator[Simulator]:
        """The world that replays `tested`. Any `arguments` change it, but give way to a shift's."""
        config, env = self.config, self._unshifted.config
        env = shifted(env, dict(arguments or {}))
        if shift := self._shift:
            env = shifted(env, shift)
        with opened(env, config.pixels, self.context.objects) as simulator:
            yield simulator

    def played_again(self, arguments: Mapping[str, Any] | None = None) -> list[Played]:
        """The test episodes from their own seeds, in that world."""
        with self.simulator(arguments) as other:
            return [
                played(other, e.recording.id, e.seed, self.context.objects) for e in self.tested
            ]

    def episodes_of(self, recordings: Sequence[Recording]) -> EpisodeSet:
        """Some recordings in the model's steps, read as those of the unshifted world are."""
        return as_episodes(self._unshifted, recordings, self.config.frame_skip)

    def source(self, added: Mapping[str, Sequence[Recording]] | None = None) -> Source:
        """With further episodes of some splits, which come last and in the order given."""
        recordings, splits = list(self._recordings), dict(self._source.splits)
        parts = list((added or {}).items())
        if self._shift:
            del splits[TEST]
            parts.insert(0, (TEST, [each.recording for each in self.tested]))
        for split, more in parts:
            indices = len(recordings) + np.arange(len(more))
            splits[split] = np.append(splits.get(split, indices[:0]), indices)
            recordings += more
        if not parts:
            return self._source
        original, traits = self._source.episodes, self._source.traits
        return Source(self.episodes_of(recordings), splits, traits, original)

    @property
    def _shift(self) -> Shift | None:
        return scored_in(self.config.shifts, self.context.split)


def record(config: EpisodesConfig, context: Context) -> Recorded:
    """The episodes of the config's environment. The unshifted ones are played once in a run."""
    base = replace(context, split=DEV if context.split == DEV else TEST)
    usual = context.once(f"{base.split} recordings", lambda: _unshifted(config, base))
    found = replace(usual, context=context)
    if context.split == base.split:
        return found
    tested = [each for each in found.played_again() if _is_long_enough(config, each)]
    if not tested:
        raise UnsupportedError(f"No episode lasts the {config.shortest} steps of a window there.")
    return replace(found, tested=tested)


def _unshifted(config: EpisodesConfig, context: Context) -> Recorded:
    env = config.environment
    assert env
    with opened(env, config.pixels, context.objects) as simulator:
        every = _played(config, context, simulator)
        _check_shifts(config, context, simulator)
        recordings = [each.recording for each in every]
        episodes = as_episodes(simulator, recordings, config.frame_skip)
        splits = _split_up(config, context, episodes)
        source = Source(episodes, splits, _traits_of(config, simulator, episodes))
    tested = [every[index] for index in splits[TEST]]
    return Recorded(config, context, tested, simulator, recordings, source)


def _check_shifts(config: EpisodesConfig, context: Context, usual: Simulator) -> None:
    for name, shift in config.shifts.items():
        try:
            with opened(shifted(usual.config, shift), config.pixels, context.objects) as changed:
                check_alike(usual, changed)
                if context.rehearsing:
                    played(changed, name, TESTED.start, context.objects)
        except (ExperimentError, InputError) as error:
            raise InputError(f"Under shifts.{name}: {error}") from error


def _is_long_enough(config: EpisodesConfig, episode: Played) -> bool:
    return len(episode.actions) // config.frame_skip + 1 >= config.shortest


def _played(config: EpisodesConfig, context: Context, simulator: Simulator) -> list[Played]:
    """A seed's own episodes. A rehearsal records only as many as it needs."""
    found: list[Played] = []
    long_enough = 0
    for episode in play(simulator, context.rng("episodes"), context.objects, TESTED):
        found.append(episode)
        context.progress(len(found) / simulator.config.episodes, "recording episodes")
        long_enough += _is_long_enough(config, episode)
        needed = _REHEARSED_IF_HIDDEN if "visible" in episode.recording.streams else len(SPLITS)
        if context.rehearsing and long_enough >= needed:
            break
    return found


def _split_up(config: EpisodesConfig, context: Context, episodes: EpisodeSet) -> dict[str, Array]:
    """The part that each episode plays in a run."""
    splitting = Splitting(episodes, config.split_by, config.shortest)
    # A rehearsal records so few that some may be alike by chance.
    splits = splitting.splits(context.rng("split"), twins_apart=context.rehearsing)
    whole = filter(None, [episodes.groups, episodes.ids])
    labels = (kept_together(episodes, np.array(each)) for each in whole)
    return roles(splits, context.split, labels)


def _traits_of(config: EpisodesConfig, simulator: Simulator, episodes: EpisodeSet) -> Traits:
    """An environment's traits, once its way to the state has been tried on its episodes."""
    # Its baselines, and its way to the state, are for steps of its own length.
    traits = simulator.traits if config.frame_skip == 1 else Traits()
    if traits.read_state:
        if traits.observed not in episodes.state:
            raise InputError(
                f"Under observed: {unknown('quantity', traits.observed, episodes.state)}"
            )
        if episodes.cameras or len(episodes.vectors) > 1:
            raise InputError(f"{episodes.name} has a read_state, so it must observe one vector.")
        with blamed("read_state"):
            (seen,) = episodes.vectors.values()
            states = traits.read_state(seen[None, :2].copy())
        columns = sum(each[0].size for each in episodes.state.values())
        checked("read_state", states, (1, 2, columns))
    return traits


def source_of(config: EpisodesConfig, context: Context) -> Source:
    """The stored dataset, or else episodes that are recorded now."""
    if config.environment is None:
        assert isinstance(context.dataset, EpisodeSet)
        context.dataset.check_files()
        episodes = context.dataset.skipping(config.frame_skip)
        return Source(episodes, _split_up(config, context, episodes))
    recorded = record(config, context)
    again = {name: recorded.played_again(arguments) for name, arguments in config.replays.items()}
    return recorded.source({name: [e.recording for e in each] for name, each in again.items()})
