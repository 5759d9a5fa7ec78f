"""Where a run's episodes come from, and the part that each plays in it."""

import numpy as np

from ..contract.experiment import Context
from ..datasets.splits import SPLITS
from ..episodes.episode_set import EpisodeSet
from ..episodes.splitting import Splitting, kept_together
from ..numerics.arrays import Array
from ..worlds.collecting import TESTED, Played, as_episodes, play
from ..worlds.environments import Simulator, opened
from .config import EpisodesConfig
from .held_out import roles

Split = tuple[EpisodeSet, dict[str, Array]]
"""Episodes, and the indices of those that are for 'train', 'dev' and 'test'."""


def recorded(config: EpisodesConfig, context: Context, simulator: Simulator) -> list[Played]:
    """A seed's own episodes. A rehearsal records only as many as it needs."""
    found: list[Played] = []
    long_enough = 0
    for episode in play(simulator, context.rng("episodes"), context.objects, TESTED):
        found.append(episode)
        context.progress(len(found) / simulator.config.episodes, "recording episodes")
        long_enough += len(episode.actions) + 1 >= config.window
        if context.rehearsing and long_enough >= len(SPLITS):
            break
    return found


def split_up(config: EpisodesConfig, context: Context, episodes: EpisodeSet) -> Split:
    """The episodes, with the part that each plays in a run."""
    splitting = Splitting(episodes, config.split_by, config.window)
    # A rehearsal records so few that some may be alike by chance.
    splits = splitting.splits(context.rng("split"), twins_apart=context.rehearsing)
    whole = filter(None, [episodes.groups, episodes.ids])
    labels = (kept_together(episodes, np.array(each)) for each in whole)
    return episodes, roles(splits, context.split, labels)


def episodes_of(config: EpisodesConfig, context: Context) -> Split:
    """The stored dataset, or else episodes that are recorded now."""
    if config.env is None:
        assert isinstance(context.dataset, EpisodeSet)
        context.dataset.check_files()
        return split_up(config, context, context.dataset)
    with opened(config.env, config.pixels, context.objects) as simulator:
        played = [each.recording for each in recorded(config, context, simulator)]
        return split_up(config, context, as_episodes(simulator, played))
