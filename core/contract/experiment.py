"""An experiment: a typed config, and a function of config and seed that yields records."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np

from ..basics.errors import ExperimentError, InputError, unknown
from ..datasets.dataset import Dataset
from ..episodes.episode_set import EpisodeSet
from ..numerics.arrays import Bundle
from ..settings.config import C
from .budget import Channels
from .claims import Claim, Evidence
from .plots import Plot
from .records import Metric, Record

StoredDataset: TypeAlias = Dataset | EpisodeSet
World: TypeAlias = Literal["episodes", "env", "sensors", "built-in"]
"""A dataset of episodes, an environment, a sensor dataset, or what it runs on with none named."""
T = TypeVar("T")


@dataclass(frozen=True)
class TrainingRun:
    """What an evaluation takes from the run that trained its model."""

    run_id: str
    study: str
    seed: int
    config_hash: str
    config: Mapping[str, Any]
    settings: Mapping[str, Any]
    """The part of its config that its other seeds share."""
    budgets: Mapping[str, Mapping[str, Any]]
    """What it declared, by method."""

    def budget_of(self, method: str) -> Mapping[str, Any]:
        """The budget under a model's name, or else that under no name, or the only one."""
        sole = next(iter(self.budgets.values())) if len(self.budgets) == 1 else {}
        return self.budgets.get(method) or self.budgets.get("") or sole


@dataclass(frozen=True)
class Need:
    """A run of another experiment that must succeed first, with the same seed."""

    experiment: str
    config: Mapping[str, Any]


@dataclass(frozen=True)
class Upstream:
    """What the run that a `Need` asked for has stored."""

    evidence: Evidence
    artifacts: Mapping[str, bytes]


@dataclass
class Context:
    """What a run is given besides its config. It never sees the database."""

    seed: int
    _: KW_ONLY
    device: str = "cpu"
    dataset: StoredDataset | None = None
    """The stored dataset that the config names."""
    upstream: Upstream | None = None
    saved: Bundle | None = None
    """What an interrupted attempt of this run last passed to `save`."""
    save: Callable[[Bundle], None] = lambda state: None
    """Keep state from which a later attempt can resume. That attempt yields every result anew."""
    progress: Callable[[float, str], None] = lambda fraction, doing: None
    """Report the fraction done and what is under way. Cheap enough to call at every step."""
    model: Any = None
    """The object given to `worldlab.evaluate`, which takes the place of the config's."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """The functions given to `worldlab.evaluate`, by the names that the config has for them."""
    checkpoint: Path | None = None
    """The weights that the config's model names: safetensors, or a training run's own file."""
    training: TrainingRun | None = None
    split: str = "test"
    """The split of the data that is scored. A training script's curves are of 'dev'."""
    several_splits: bool = False
    """Whether the same model is scored on further splits, for which nothing is fitted again."""
    shared: dict[str, bytes] = field(default_factory=dict)
    """What runs of the same data and seed have fitted, by the name of their artifact."""
    kept: dict[str, Any] = field(default_factory=dict)
    """See `once`."""
    rehearsing: bool = False
    """True in `Experiment.rehearse`, where nothing is trained."""
    channels: Channels = field(default_factory=Channels)

    @property
    def model_only(self) -> bool:
        """Whether the baselines are left out."""
        return self.rehearsing or self.split == "dev"

    def once(self, purpose: str, make: Callable[[], T]) -> T:
        """What `make` gave at first, where a config is run on several splits or at many steps."""
        if purpose not in self.kept:
            self.kept[purpose] = make()
        found: T = self.kept[purpose]
        return found

    def fitted(self, what: str, fit: Callable[[], T]) -> T:
        """What `fit` gives. It is called once, however many splits are scored."""
        return self.once(f"fit of {what}", fit) if self.several_splits else fit()

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of the run's seed for one purpose, whatever the other streams have drawn."""
        return stream(self.seed, purpose)


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Independent random numbers for each seed and purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode())))


@dataclass(frozen=True)
class Preset:
    """Config values, seeds and a sweep under a name."""

    config: Mapping[str, Any] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    sweep: Mapping[str, list[Any]] = field(default_factory=dict)
    prefers: str | None = None
    """The `dataset` to use if its raw files have been imported and the study names no data."""


@dataclass(frozen=True)
class Generated:
    """Data that the run makes from its config, and so synthetic. `settings` determine it."""

    name: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Headline:
    """Names one result of a run, for a study's summary, a report card or `ratio`."""

    method: str
    metric: str
    condition: str = ""
    split: str = "test"
    axis: str = ""
    level: float | None = None


def deferred(module: str, name: str = "run") -> Callable[[Any, Context], Iterable[Record]]:
    """A module's function, imported when it is called, so that queueing never loads torch."""
    return lambda config, context: getattr(importlib.import_module(module), name)(config, context)


@dataclass(frozen=True, kw_only=True)
class Experiment(Generic[C]):
    """All that worldlab needs to queue, run, summarise and judge an experiment."""

    name: str
    question: str
    config: type[C]
    run: Callable[[C, Context], Iterable[Record]]
    metrics: Sequence[Metric]
    protocol: int = 1
    """Raise it whenever the same config and seed would give other numbers."""
    presets: Mapping[str, Preset] = field(default_factory=dict)
    claims: Sequence[Claim] | Callable[[C], Sequence[Claim]] = ()
    """What it judges: a list, or a function from a config to one."""
    rehearse: Callable[[C, Context], Iterable[Record]] | None = None
    """Before queueing a config with a `model`: call each of its methods once, to check them."""
    data: Callable[[C], str | Generated | None] = lambda config: None
    """The name of the stored dataset that a config uses, or the data that it generates."""
    prepare: Callable[[C, Any], C] = lambda config, dataset: config
    """Before queueing: fill in what depends on the data, and raise InputError for a misfit."""
    remarks: Callable[[C, Any], Sequence[str]] = lambda config, dataset: ()
    """What whoever queues a prepared config should be told about it."""
    needs: Callable[[C], Need | None] = lambda config: None
    """The run that this one builds on. It is queued first unless the database has it."""
    headlines: Callable[[C], Sequence[Headline]] | None = None
    """What the summary shows, in order. Unset, it shows every result that is on no sweep."""
    plots: Sequence[Plot] | Callable[[C], Sequence[Plot]] = ()
    """What its page and its report draw. Unset, they draw a chart of each metric."""
    on_card: Callable[[C, str], tuple[Headline, Headline]] | None = None
    """For a model's name: its result on the report card, and the baseline's that goes beside it."""
    worlds: Sequence[World] = ()
    """The kinds of data on which a report card runs it, the one that it prefers first."""
    page: str | None = None
    """The address of a built-in test's page. Unset, as for any plugin: its name."""
    demo: Mapping[str, Any] | None = None
    """What its study in `worldlab demo` changes of the preset 'quick'. Unset, it has none."""

    def __post_init__(self) -> None:
        if self.worlds and not self.on_card:
            raise ExperimentError(f"{self.name} is a test of the report card, so it needs on_card.")

    def plots_for(self, config: C) -> Sequence[Plot]:
        """The charts of a run of `config`."""
        return self.plots(config) if callable(self.plots) else self.plots

    def claims_for(self, config: C) -> Sequence[Claim]:
        """The claims that a run of `config` puts to the test."""
        return self.claims(config) if callable(self.claims) else self.claims

    def preset(self, name: str | None) -> Preset:
        """The preset of that name; for None, the config's own defaults."""
        if name is not None and name not in self.presets:
            raise InputError(unknown(f"{self.name} preset", name, self.presets))
        return Preset() if name is None else self.presets[name]
