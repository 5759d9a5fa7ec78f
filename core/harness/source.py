"""Where a run's episodes come from, and the part that each plays in it."""

from dataclasses import dataclass, field

import numpy as np

from ..basics.blame import blamed
from ..basics.errors import InputError, unknown
from ..contract.experiment import Context
from ..datasets.splits import SPLITS, TEST
from ..episodes.episode_set import EpisodeSet
from ..episodes.splitting import Splitting, kept_together
from ..models.answers import checked
from ..numerics.arrays import Array
from ..worlds.collecting import TESTED, Played, as_episodes, play, played
from ..worlds.environments import Simulator, opened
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


def recorded(config: EpisodesConfig, context: Context, simulator: Simulator) -> list[Played]:
    """A seed's own episodes. A rehearsal records only as many as it needs."""
    found: list[Played] = []
    long_enough = 0
    for episode in play(simulator, context.rng("episodes"), context.objects, TESTED):
        found.append(episode)
        context.progress(len(found) / simulator.config.episodes, "recording episodes")
        long_enough += len(episode.actions) // config.frame_skip + 1 >= config.shortest
        needed = _REHEARSED_IF_HIDDEN if "visible" in episode.recording.streams else len(SPLITS)
        if context.rehearsing and long_enough >= needed:
            break
    return found


def split_up(config: EpisodesConfig, context: Context, episodes: EpisodeSet) -> dict[str, Array]:
    """The part that each episode plays in a run."""
    splitting = Splitting(episodes, config.split_by, config.shortest)
    # A rehearsal records so few that some may be alike by chance.
    splits = splitting.splits(context.rng("split"), twins_apart=context.rehearsing)
    whole = filter(None, [episodes.groups, episodes.ids])
    labels = (kept_together(episodes, np.array(each)) for each in whole)
    return roles(splits, context.split, labels)


def traits_of(config: EpisodesConfig, simulator: Simulator, episodes: EpisodeSet) -> Traits:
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
    if (env := config.environment) is None:
        assert isinstance(context.dataset, EpisodeSet)
        context.dataset.check_files()
        episodes = context.dataset.skipping(config.frame_skip)
        return Source(episodes, split_up(config, context, episodes))
    with opened(env, config.pixels, context.objects) as simulator:
        every = recorded(config, context, simulator)
        episodes = as_episodes(simulator, [each.recording for each in every], config.frame_skip)
        splits = split_up(config, context, episodes)
        tested = [every[index] for index in splits[TEST]]
        for name, arguments in config.replays.items():
            splits[name] = len(every) + np.arange(len(tested))
            changed = env.model_copy(update={"args": env.args | arguments})
            with opened(changed, config.pixels, context.objects) as other:
                every += [played(other, e.recording.id, e.seed, context.objects) for e in tested]
        if config.replays:
            episodes = as_episodes(simulator, [each.recording for each in every], config.frame_skip)
        return Source(episodes, splits, traits_of(config, simulator, episodes))
