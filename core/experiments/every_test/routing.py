"""Which tests apply in which kind of world, and which of the settings of `all` each is given."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...basics.errors import InputError, UnsupportedError, unknown
from ...contract.experiment import Experiment, StoredDataset
from ...datasets import synthetic
from ...episodes.episode_set import EpisodeSet
from ...settings.config import Config, merge, validate
from .. import registry
from .experiment import AllConfig

EPISODES, ENV, SENSORS, OURS = "episodes", "env", "sensors", "a built-in world"

# Each test's kinds of world, the one that it prefers first.
WORLDS = {
    "open-loop": (EPISODES, ENV),
    "probe": (EPISODES, ENV, OURS),
    "permanence": (EPISODES, ENV, OURS),
    "constraints": (EPISODES, ENV, OURS),
    "intervention": (ENV, OURS),
    "action-order": (ENV, OURS),
    "fusion": (SENSORS, OURS),
    "sensor-consistency": (SENSORS,),
}
_NEEDS = {
    EPISODES: "It needs episodes: give a dataset of them, or an environment.",
    ENV: "It needs an environment, since a recording cannot be replayed with other actions.",
    SENSORS: "It needs a dataset in which two sensors recorded the same things.",
}


class Routing:
    """`tests` has the form of each test that applies, and the setting that names its world."""

    def __init__(self, config: AllConfig, load_dataset: Callable[[str], StoredDataset]) -> None:
        self._config, self._others = config, dict(config.model_extra or {})
        worlds = dict(_worlds(config, load_dataset)) or {OURS: {}}
        self.tests: dict[str, tuple[Experiment[Any], dict[str, Any]]] = {}
        for name, kinds in WORLDS.items():
            if found := [worlds[kind] for kind in kinds if kind in worlds]:
                self.tests[name] = (registry.load(name, found[0]), found[0])
        keys = {key for test, _ in self.tests.values() for key in test.config.model_fields}
        for key, value in self._others.items():
            if key in WORLDS and not isinstance(value, dict):
                raise InputError(f"Expected settings under {key}, such as {key}.KEY=VALUE.")
            if key not in keys and key not in WORLDS:
                raise InputError(unknown("config key", key, sorted({*keys, *WORLDS})))

    def config_of(self, name: str) -> tuple[Experiment[Any], Config]:
        """A test and its config. Raises UnsupportedError if it does not apply."""
        if name not in self.tests:
            raise UnsupportedError(_NEEDS[WORLDS[name][0]])
        test, world = self.tests[name]
        values = dict(test.preset(self._config.preset).config)
        shared = {k: v for k, v in self._others.items() if k in test.config.model_fields}
        model = {"model": self._config.model.model_dump(mode="json")}
        for layer in (world, shared, self._others.get(name, {}), model):
            values = merge(values, test.config.as_written(layer, Path()))
        return test, validate(test.config, values)


def _worlds(
    config: AllConfig, load_dataset: Callable[[str], StoredDataset]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if name := config.dataset:
        of_episodes = name != synthetic.NAME and isinstance(load_dataset(name), EpisodeSet)
        yield EPISODES if of_episodes else SENSORS, {"dataset": name}
    if config.env:
        yield ENV, {"env": config.env.model_dump(mode="json")}
