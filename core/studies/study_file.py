"""Studies: a named set of configs and seeds, from a TOML file or the command line."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from ..basics.dotted_keys import flatten
from ..basics.errors import InputError, located
from ..basics.text import check_name, read_toml
from ..basics.values import MAX_INTEGER
from ..contract.experiment import Experiment, StoredDataset, TrainingRun
from ..datasets import synthetic
from ..experiments import registry
from ..settings.config import Config, merge, nest, parse_setting, validate

MAX_RUNS = 100_000


class StudyFile(Config):
    """The keys of a study file."""

    name: str | None = None
    """The study's name. Unset: the file's."""
    experiment: str | None = None
    """A name from `worldlab experiments`."""
    command: tuple[str, ...] | None = None
    """In place of `experiment`: a program and its arguments, with `{seed}` and each `{setting}`."""
    preset: str | None = None
    """The preset to start from."""
    seeds: tuple[int, ...] | None = None
    """One run of each config for each. Unset: the preset's, else 0."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The settings of the experiment or command."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """A list of values for each of some settings; every combination is run."""
    of: str | None = None
    """A filter of finished training runs. The `model.checkpoint` of each is evaluated, with its
    seed, and in its study unless this has a `name`."""


@dataclass(frozen=True)
class Study:
    """A study asks for a run of each config and seed. `source` is the file that errors name."""

    name: str
    experiment: Experiment[Any]
    configs: Sequence[Config]
    seeds: Sequence[int]
    source: Path | None = None
    prefers: str | None = None
    of: str | None = None
    """The filter of the training runs that it evaluates. Its `name` is then empty, for theirs."""
    training: TrainingRun | None = None


def load_study(
    target: str,
    *,
    preset: str | None = None,
    settings: Sequence[str | tuple[str, Any]] = (),
    seeds: Sequence[int] | None = None,
    name: str | None = None,
    of: str | None = None,
    load_dataset: Callable[[str], StoredDataset] | None = None,
) -> Study:
    """The study that a file or an experiment's name stands for.

    Later sources win: defaults, preset, `[config]`, `[sweep]`, then the arguments here. A setting
    is KEY=VALUE or a pair; one of a swept key takes that key out of the sweep. `load_dataset`
    is asked only by a test that has a form for each kind of dataset.
    """
    path, values = read_target(target)
    with located(path):
        file = validate(StudyFile, values, "study key")
        if file.command is not None:
            raise InputError("A command is queued by `worldlab run` or `worldlab submit`.")
        if file.experiment is None:
            raise InputError("The study key 'experiment' is required, or else 'command'.")
        of = file.of if of is None else of
        if of is not None and (seeds, file.seeds) != (None, None):
            raise InputError("An evaluation takes its training run's seed, so leave seeds out.")
        # With `of`, a checkpoint is an artifact, and not a file beside this one.
        folder = path.parent if path and of is None else Path()
        keys = [s.partition("=")[0] if isinstance(s, str) else s[0] for s in settings]
        experiment = registry.load(file.experiment, [*file.config, *file.sweep, *keys])
        if load_dataset and file.experiment in registry.ON_EPISODES:
            given = [s for key, s in zip(keys, settings, strict=True) if key.strip() == "dataset"]
            dataset = _dataset(file, experiment, given)
            if dataset and load_dataset(dataset).kind == "episodes":
                experiment = registry.load(file.experiment, ["env"])
        chosen = experiment.preset(file.preset if preset is None else preset)
        overrides = [
            parse_setting(experiment.config, s) if isinstance(s, str) else s for s in settings
        ]
        sweep = {k: v for k, v in sweep_axes(chosen.sweep).items() if k not in flatten(file.config)}
        sweep = {
            k: v for k, v in (sweep | sweep_axes(file.sweep)).items() if k not in dict(overrides)
        }
        seeds = checked_seeds(next(s for s in (seeds, file.seeds, chosen.seeds) if s is not None))

        configs = []
        for point in sweep_points(sweep, seeds):
            config = dict(chosen.config)
            for layer in [file.config, *map(nest, point, point.values())]:
                config = merge(config, experiment.config.as_written(layer, folder))
            for override in overrides:
                config = merge(config, experiment.config.as_written(nest(*override), Path()))
            configs.append(validate(experiment.config, config))
        default = path.stem if path else experiment.name
        names = (name, file.name, default if of is None else None)
        name = next((check_name("study name", each) for each in names if each is not None), "")
        return Study(name, experiment, configs, seeds, path, chosen.prefers, of)


def _dataset(
    file: StudyFile, experiment: Experiment[Any], given: Sequence[str | tuple[str, Any]]
) -> str | None:
    """The stored dataset of a study's first config. `given` are the settings that name one."""
    swept = sweep_axes(file.sweep).get("dataset", [])
    pairs = (parse_setting(experiment.config, s) if isinstance(s, str) else s for s in given)
    name = [file.config.get("dataset"), *swept[:1], *(value for _, value in pairs)][-1]
    return name if isinstance(name, str) and name != synthetic.NAME else None


def read_target(target: str) -> tuple[Path | None, dict[str, Any]]:
    """A study file and what it holds, or what an experiment's name stands for."""
    path = Path(target) if target.lower().endswith(".toml") or "/" in target else None
    return path, read_toml(path) if path else {"experiment": target}


def sweep_points(sweep: Mapping[str, list[Any]], seeds: Sequence[int]) -> list[dict[str, Any]]:
    """Every combination of a sweep's values, unless with these seeds that is too many runs."""
    size = len(seeds) * math.prod(len(levels) for levels in sweep.values())
    if size > MAX_RUNS:
        raise InputError(f"The study has {size:,} runs, and the limit is {MAX_RUNS:,}.")
    return [dict(zip(sweep, point, strict=True)) for point in itertools.product(*sweep.values())]


def parse_seeds(text: str) -> list[int]:
    """Seeds written as '0,1,2', as numbers."""
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"Expected seeds such as 0,1,2, but got {text!r}.") from None


def checked_seeds(seeds: Sequence[int]) -> Sequence[int]:
    """`seeds`, if there are some, each in range and listed once."""
    if not seeds:
        raise InputError("A study needs at least one seed.")
    seen = set()
    for seed in seeds:
        if not 0 <= seed <= MAX_INTEGER:
            raise InputError(f"A seed must be from 0 to 2^63 - 1, but got {seed}.")
        if seed in seen:
            raise InputError(f"The seed {seed} is listed twice.")
        seen.add(seed)
    return seeds


def sweep_axes(sweep: Mapping[str, Any]) -> dict[str, list[Any]]:
    """A sweep's lists of values, by dotted key."""
    axes = {key: levels for key, levels in flatten(sweep).items() if levels != {}}
    for key, levels in axes.items():
        if not (isinstance(levels, list) and levels):
            raise InputError(f"The sweep over {key!r} needs a list of values, but got {levels!r}.")
    return axes
