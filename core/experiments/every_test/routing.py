"""Which tests apply in which kind of world, and which of the settings of `all` each is given."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...basics.errors import InputError, UnsupportedError, unknown
from ...contract.experiment import Experiment, StoredDataset
from ...datasets import synthetic
from ...settings.config import Config, merge, validate
from .. import registry
from .experiment import AllConfig

_NEEDS = {
    "episodes": "It needs episodes: give a dataset of them, or an environment.",
    "env": "It needs an environment, since a recording cannot be replayed with other actions.",
    "sensors": "It needs two sensors: in a sensor dataset, in episodes or in an environment.",
    "built-in": "It runs only in a world of its own, so name no data.",
}


class Routing:
    """`names` are the tests of a card. `tests` has each that applies, and its world's setting."""

    def __init__(self, config: AllConfig, load_dataset: Callable[[str], StoredDataset]) -> None:
        self._config, self._others = config, dict(config.model_extra or {})
        worlds = dict(_worlds(config, load_dataset)) or {"built-in": {}}
        self.tests: dict[str, tuple[Experiment[Any], dict[str, Any]]] = {}
        self._reasons: dict[str, str] = {}
        for name in registry.names():
            try:
                options = [(test, kind) for test in registry.under(name) for kind in test.worlds]
            except InputError as error:  # a plugin that cannot be loaded may be a test
                self._reasons[name] = str(error)
                continue
            options.sort(key=lambda each: each[1] == "built-in")
            if found := [(test, worlds[kind]) for test, kind in options if kind in worlds]:
                self.tests[name] = found[0]
            elif options:
                self._reasons[name] = _NEEDS[options[0][1]]
        self.names = [name for name in registry.names() if name in {*self.tests, *self._reasons}]
        keys = {key for test, _ in self.tests.values() for key in test.config.model_fields}
        for key, value in self._others.items():
            if key in self.names and not isinstance(value, dict):
                raise InputError(f"Expected settings under {key}, such as {key}.KEY=VALUE.")
            if key not in keys and key not in self.names:
                raise InputError(unknown("config key", key, sorted({*keys, *self.names})))

    def config_of(self, name: str) -> tuple[Experiment[Any], Config]:
        """A test and its config. Raises UnsupportedError if it does not apply."""
        if name not in self.tests:
            raise UnsupportedError(self._reasons[name])
        test, world = self.tests[name]
        values = dict(test.preset(self._config.preset).config)
        shared = {k: v for k, v in self._others.items() if k in test.config.model_fields}
        if self._config.env and "env" not in world:  # it runs on the dataset beside it
            shared.pop("shifts", None)
        model = {"model": self._config.model.model_dump(mode="json")}
        for layer in (world, shared, self._others.get(name, {}), model):
            values = merge(values, test.config.as_written(layer, Path()))
        return test, validate(test.config, values)


def _worlds(
    config: AllConfig, load_dataset: Callable[[str], StoredDataset]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if name := config.dataset:
        yield "sensors" if name == synthetic.NAME else load_dataset(name).kind, {"dataset": name}
    if config.env:
        yield "env", {"env": config.env.model_dump(mode="json")}
