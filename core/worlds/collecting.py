"""Episodes recorded from a Gymnasium environment."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..basics.blame import blamed
from ..basics.errors import InputError
from ..episodes.assembly.assemble import assemble
from ..episodes.episode_set import EpisodeSet
from ..episodes.frames import Clip, are_frames
from ..episodes.roles import ColumnKinds, Found, Recording, Roles
from .environments import Environment, Simulator, Step, choices_in, leaves, opened

# A model may have been trained on anything that `data collect` records, so no test starts there.
COLLECTED, TESTED = range(2**31), range(2**31, 2**32)


class BesidePixels(Environment):
    """An environment whose observation stays a sensor when its frames are rendered too."""


@dataclass(frozen=True)
class Played:
    """An episode, with the seed and the actions that would replay it."""

    recording: Recording
    seed: int
    actions: list[Any]


def collect(
    config: Environment,
    pixels: bool,
    rng: np.random.Generator,
    progress: Callable[[int, int], None],
) -> EpisodeSet:
    """Record `config.episodes`. `rng` gives their seeds."""
    with opened(config, pixels, {}) as simulator:
        recordings = []
        for episode in play(simulator, rng, {}, COLLECTED):
            recordings.append(episode.recording)
            progress(len(recordings), config.episodes)
        return as_episodes(simulator, recordings)


def play(
    simulator: Simulator, rng: np.random.Generator, objects: Mapping[str, Any], seeds: range
) -> Iterator[Played]:
    """The episodes of the simulator's config, one after another, each reset with one of `seeds`."""
    drawn = rng.integers(seeds.start, seeds.stop, size=simulator.config.episodes)
    for index, seed in enumerate(drawn.tolist()):
        yield played(simulator, f"{index:04}", seed, objects)


def played(simulator: Simulator, name: str, seed: int, objects: Mapping[str, Any]) -> Played:
    """One episode, which is reset with that seed."""
    policy = _policy(simulator, seed, objects)
    steps, actions = [simulator.reset(seed)], list[Any]()
    while len(actions) < simulator.config.steps and not steps[-1].ended:
        with blamed("The function under env.policy"):
            actions.append(copy.deepcopy(policy(steps[-1].observation)))
        steps.append(simulator.step(actions[-1]))
    return Played(as_recording(simulator, name, steps, actions), seed, actions)


def _policy(simulator: Simulator, seed: int, objects: Mapping[str, Any]) -> Callable[[Any], Any]:
    """The config's policy, or else one that draws each action at random."""
    if simulator.config.policy:
        with blamed("Importing env.policy"):
            return simulator.config.policy.load(objects)
    # Not the episode's own seed, which would tie the first action to the starting state.
    simulator.action_space.seed(seed + 2**31)
    return lambda observation: simulator.action_space.sample()


def as_recording(
    simulator: Simulator, name: str, steps: Sequence[Step], actions: Sequence[Any]
) -> Recording:
    """Steps as streams. Frames are compressed at once, so that they are never all held."""
    streams = dict(_stacked([step.streams for step in steps]))
    streams |= _stacked([dict(leaves("actions", action)) for action in actions])
    return Recording(name, f"{simulator.config.name}, episode {name}", streams)


def as_found(simulator: Simulator, recordings: Sequence[Recording]) -> Found:
    """With `pixels` the frames are the sensor, and the vector observation is only the state.

    `BesidePixels` keeps it: by its keys, or else as 'vector' or 'image'.
    """
    streams = recordings[0].streams

    def under(role: str) -> dict[str, Any]:
        names = (name for name in streams if name.partition("/")[0] == role)
        return {name.removeprefix(f"{role}/"): name for name in names}

    vectors = tuple(n for n in under("observations").values() if not isinstance(streams[n], Clip))
    kinds = simulator.config.model_dump(include=set(ColumnKinds.model_fields))
    chosen = [*choices_in("actions", simulator.action_space)]
    chosen += choices_in("observations", getattr(simulator.env, "observation_space", None))
    kinds["choices"] += tuple(each for each in chosen if each in streams)
    sensors: Any = "pixels" if simulator.pixels else under("observations")
    if simulator.pixels and isinstance(simulator.config, BesidePixels):
        sole = {"vector" if vectors else "image": "observations"}
        sensors = {"pixels": "pixels"} | (
            sole if "observations" in streams else under("observations")
        )
    roles = Roles(
        observations=sensors,
        actions=tuple(under("actions").values()),
        actions_lead="from",
        auto_reset=False,
        discrete=False,
        state=("state",) if "state" in streams else under("state") or vectors,
        visible="visible" if "visible" in streams else None,
        step_s=simulator.step_s,
        **kinds,
    )
    return Found(simulator.config.name, recordings, roles, synthetic=True)


def as_episodes(
    simulator: Simulator, recordings: Sequence[Recording], frame_skip: int = 1
) -> EpisodeSet:
    """Recordings as a checked dataset."""
    episodes = assemble(as_found(simulator, recordings))
    stated = any(name.partition("/")[0] == "state" for name in recordings[0].streams)
    if episodes.visible is not None and not stated:
        hidden = [each[~episodes.visible] for each in episodes.state.values()]
        if all(len(each) > 1 and (each == each[0]).all() for each in hidden):
            raise InputError(
                f"{episodes.name} shows nothing while it hides its object, so the observation "
                "cannot stand for the truth; give that as env.state, or among its traits."
            )
    return episodes.skipping(frame_skip)


def _stacked(steps: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name in steps[0]:
        try:
            values = np.stack([step[name] for step in steps])
        except (KeyError, ValueError):
            raise InputError(f"The environment's {name} changes its shape in an episode.") from None
        frames = are_frames(values.shape[1:], values.dtype)
        yield name, Clip.of_array(values).packed() if frames else values
