"""From a config to the identity of its runs."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from ..basics.dotted_keys import flatten
from ..basics.errors import InputError, located
from ..basics.hashing import canonical_json, digest
from ..basics.text import check_name
from ..basics.values import IN_MEMORY
from ..contract.experiment import Experiment, Generated, StoredDataset, TrainingRun
from ..experiments import registry
from ..models.checkpoints import Checkpoint
from ..models.config import Model
from ..models.hub import commit_of, pinned
from ..settings.config import Config, validate
from ..settings.user_code import is_allowed, named_modules, source_digest
from .named_files import file_digest, named_files
from .study_file import Study

# The experiment of a run that is a command.
COMMAND = "command"


@dataclass(frozen=True)
class Requirements:
    """What a worker must have: this protocol, these modules unchanged, perhaps a dataset."""

    experiment: str
    protocol: int
    modules: dict[str, str]
    stored_dataset: bool = False
    checkpoint: str | None = None
    """The SHA-256 of the model's weights, which are stored with the run."""
    files: dict[str, str] = field(default_factory=dict)
    """The hash of each file that `model.args` or `env.args` names, by its path."""

    def to_json(self) -> str:
        """The plan as the JSON that is stored with a queued run."""
        return canonical_json(self._values())

    def identity(self) -> dict[str, Any]:
        """The part of it that tells runs apart."""
        return self._values()

    def _values(self) -> dict[str, Any]:
        """Without `files` if there are none, which keeps the hashes of stored runs."""
        return {key: value for key, value in asdict(self).items() if value or key != "files"}

    @staticmethod
    def from_json(text: str) -> "Requirements":
        """The inverse of `to_json`. Keys that a later release adds are passed over."""
        values = json.loads(text)
        kind = Command if values["experiment"] == COMMAND else Requirements
        return kind(
            **{each.name: values[each.name] for each in fields(kind) if each.name in values}
        )

    def outdated_by(self, experiment: Experiment[Any]) -> str | None:
        """Why its experiment would give other numbers than were asked for."""
        if experiment.protocol == self.protocol:
            return None
        return (
            f"It needs {self.experiment} protocol {self.protocol}; this is {experiment.protocol}."
        )

    def unmet(self, allowed: Collection[str], *, commands: bool = False) -> str | None:
        """Why a worker that may import `allowed` cannot take such a run, if it cannot."""
        try:
            reasons = [self.outdated_by(each) for each in registry.under(self.experiment)]
        except InputError as error:
            return str(error)
        if all(reasons):  # whether it is a replication is known only from its config
            return reasons[0]
        if IN_MEMORY in self.modules:
            return "Its model is an object in the process that called worldlab.evaluate."
        for module in self.modules:
            if not is_allowed(module, allowed):
                return f"It names the module {module!r}; start a worker with --allow {module}."
        return None


@dataclass(frozen=True, kw_only=True)
class Command(Requirements):
    """A command with its placeholders, and the files that it runs in."""

    command: list[str]
    code: str
    """A digest of those files."""
    snapshot: str
    """The SHA-256 of their archive, which is stored with the run."""
    folder: str
    """Where in them it starts."""
    import_paths: list[str]
    submitted_from: str
    git_commit: str | None
    git_dirty: bool | None

    def identity(self) -> dict[str, Any]:
        """Whoever submits the same files from another clone asks for the same runs."""
        return {"command": self.command, "code": self.code, "folder": self.folder}

    def unmet(self, allowed: Collection[str], *, commands: bool = False) -> str | None:
        """Only a worker that may run `commands` can take it."""
        return None if commands else "It is a command; start a worker with --allow-commands."


@dataclass(frozen=True)
class Plan:
    """Everything about a run but its study and seed."""

    config: dict[str, Any]
    requires: Requirements
    dataset: str | None = None
    dataset_fingerprint: str | None = None
    synthetic: bool = False
    upstream: "Plan | None" = None
    checkpoint: Checkpoint | None = None
    snapshot: bytes | None = None
    training: TrainingRun | None = None
    """The run that trained its model, whose own file is then the `checkpoint` that it requires."""
    one_seed: bool = False
    """Whether every seed would score the same weights on the same windows."""

    def seeds(self, asked: Sequence[int]) -> Sequence[int]:
        """The seeds that it is run with, of those that its study asks for."""
        if self.training:
            return [self.training.seed]
        return asked[:1] if self.one_seed else asked

    def of(self, training: TrainingRun, checkpoint: str) -> "Plan":
        """The same evaluation of another seed of its training config, from that run's artifact."""
        requires = replace(self.requires, checkpoint=checkpoint)
        return replace(self, training=training, requires=requires)

    @property
    def config_hash(self) -> str:
        """Covers the full config, the protocol, and the data, code and weights that it names.

        A training run's weights differ with its seed, so its config stands for them.
        """
        upstream = self.upstream.config_hash if self.upstream else None
        requires = self.requires.identity()
        if self.training:
            requires["checkpoint"] = self.training.config_hash
        return digest([self.config, requires, self.dataset_fingerprint, upstream])

    def prepared(self) -> tuple[Experiment[Any], Config]:
        """Its experiment, and its config as that reads it."""
        experiment = registry.load(self.requires.experiment, self.config)
        return experiment, validate(experiment.config, self.config)

    def modules(self) -> set[str]:
        """The user's modules that this run and those before it name."""
        return {*self.requires.modules, *(self.upstream.modules() if self.upstream else ())}


def plan_study(study: Study, load_dataset: Callable[[str], StoredDataset]) -> list[Plan]:
    """A plan for each distinct config. Raises InputError if any one of them cannot run."""
    load = cache(load_dataset)
    fingerprint = cache(lambda name: load(name).fingerprint())
    module_digest = cache(source_digest)
    checkpoint = cache(lambda path: Checkpoint(Path(path)))
    hashed, commit = cache(file_digest), cache(commit_of)

    def plan(experiment: Experiment[Any], config: Config) -> Plan:
        source = experiment.data(config)
        config = experiment.prepare(config, load(source) if isinstance(source, str) else None)
        model = getattr(config, "model", None)
        model, weights = pinned(model, commit) if isinstance(model, Model) else None, None
        config = config.model_copy(update={"model": model}) if model else config
        values = config.model_dump(mode="json")
        for key in flatten(values):
            check_name("config key", key)
        modules = {module: module_digest(module) for module in sorted(named_modules(config))}
        of_env = named_files(getattr(getattr(config, "env", None), "args", {}), hashed)
        of_env |= named_files(values.get("shifts", {}), hashed)
        if model and not study.training:
            if model.step is not None:
                raise InputError("model.step picks a training run's checkpoint, so it needs --of.")
            weights = checkpoint(model.checkpoint) if model.checkpoint else None
        stored = isinstance(source, str)
        requires = Requirements(
            experiment.name,
            experiment.protocol,
            modules,
            stored,
            weights.sha256 if weights else None,
            of_env | named_files(model.args if model else {}, hashed),
        )

        upstream = None
        if need := experiment.needs(config):
            other = registry.load(need.experiment)
            upstream = plan(other, validate(other.config, need.config))
        data: tuple[str | None, str | None, bool] = (None, None, False)
        if isinstance(source, Generated):
            data = (
                source.name,
                digest(asdict(source) | ({"files": of_env} if of_env else {})),
                True,
            )
        elif source is not None:
            data = (source, fingerprint(source), load(source).synthetic)
        fixed = bool(model and not model.train and isinstance(source, str) and load(source).splits)
        training = study.training if model else None
        return Plan(values, requires, *data, upstream, weights, training=training, one_seed=fixed)

    with located(study.source):
        plans = [plan(study.experiment, config) for config in study.configs]
    return list({each.config_hash: each for each in plans}.values())
