"""The settings that every experiment on episodes has, and their checks against the data."""

from typing import Literal, Self, TypeVar

from pydantic import Field, PositiveInt, model_validator

from ..basics.errors import InputError, UnsupportedError, unknown
from ..basics.text import count
from ..contract.experiment import Generated, Preset, StoredDataset, stream
from ..contract.intervals import LEAST_UNITS, too_few
from ..contract.records import Metric
from ..episodes.episode_set import EpisodeSet
from ..episodes.splitting import Splitting
from ..models.config import Model, own_methods
from ..settings.config import Config, SomeNames
from ..worlds.environments import Environment
from .means import LEARNED

DATA = "data"
BASELINES = ("no-change", "constant-velocity", "linear")
ROLLOUTS = "rollouts.safetensors"
TEST_EPISODES = Metric("test_episodes", "Episodes in the test split")
PROTOCOL = 2


class EpisodesConfig(Config):
    """Where the episodes come from, and how the model is handed them."""

    model: Model | None = None
    """Your own model, tested beside the baselines."""
    dataset: str | None = None
    """A stored dataset of episodes."""
    env: Environment | None = None
    """Instead, an environment, from which each seed records episodes of its own."""
    pixels: bool = False
    """Whether the model sees the environment's rendered frames."""
    split_by: Literal["group", "episode"] | None = None
    """What each seed splits 60 / 20 / 20. Unset: groups, where there are any. It is only for
    a dataset with no splits of its own."""
    sensors: SomeNames = ()
    """The sensors that are used. Unset: all."""
    quantities: SomeNames = ()
    """The quantities that are scored. Unset: all that move."""
    batch_size: PositiveInt | None = None
    """Rows in each call to the model. Unset: 256 of vectors, and up to 64 of frames."""
    layout: Literal["hwc", "chw"] | None = None
    """Frames as uint8 with the channels last, or as floats from 0 to 1 with the channels first.
    Unset: the model's attribute `layout`, or else the former."""
    pooling: Literal["mean", "first", "none"] = "mean"
    """What is kept of the tokens of a `last_hidden_state`."""
    clip: PositiveInt | None = None
    """Steps that `encode` gets in each row. Unset: whole episodes of vectors, and 32 of frames."""
    stride: PositiveInt = 1
    """A readout is fitted, and a probe scored, on every so many steps."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.dataset is None) == (self.env is None):
            raise ValueError(
                "Name one source of episodes: dataset=NAME for a stored dataset, or env=ID for a "
                "Gymnasium environment. In Python they are data= and env=."
            )
        if self.pixels and self.env is None:
            raise ValueError("pixels is for an environment; on a dataset, choose with sensors.")
        return self

    @property
    def window(self) -> int:
        """The steps that an episode must have to be of use."""
        return 1

    @property
    def needs_state(self) -> bool:
        """Whether nothing could be measured without a quantity that moves."""
        return True

    @property
    def conditions(self) -> list[str]:
        """What summaries show: each quantity if they are few, and else '' for their mean."""
        return list(self.quantities) if 0 < len(self.quantities) <= 3 else [""]


class Learned(Config):
    """The settings for training our small model on the episodes."""

    updates: int = Field(default=2000, ge=0)
    """Gradient updates. 0 leaves this model out."""
    width: int = Field(default=96, ge=1, le=2048)
    """Units in each of its two hidden layers."""
    batch: int = Field(default=128, ge=1, le=4096)
    """Windows in a batch."""
    learning_rate: float = Field(default=1e-2, gt=0)
    """Adam's first rate."""


class WindowsConfig(EpisodesConfig):
    """A model sees some steps of context, and must say what follows."""

    context: int = Field(default=2, ge=1, le=1000)
    """Steps that the model sees."""
    windows: int = Field(default=2000, ge=2, le=1_000_000)
    """The most windows that are scored. If the test split has more, so many are drawn."""
    samples: int = Field(default=20, ge=2, le=1000)
    """Futures drawn for each window, from a model that samples."""
    learned: Learned = Learned()
    """Our small model, trained in the run."""

    @property
    def models(self) -> list[str]:
        """The names of our model and the user's, where they take part."""
        return [*([LEARNED] if self.learned.updates else []), *own_methods(self.model)]


C = TypeVar("C", bound=EpisodesConfig)

PRESETS = {
    "quick": Preset({"learned": {"updates": 500}, "windows": 500}, seeds=(0, 1, 2)),
    "paper": Preset(seeds=(0, 1, 2, 3, 4)),
}


def data_source(config: EpisodesConfig) -> str | Generated | None:
    """The stored dataset, or the settings that determine what an environment gives."""
    if config.env:
        return Generated(config.env.name, config.model_dump(mode="json", include={"env", "pixels"}))
    return config.dataset


def prepare(config: C, stored: StoredDataset | None) -> C:
    """The config with what depends on the data filled in. Raises InputError for a misfit."""
    if stored is None:
        return config
    if not isinstance(stored, EpisodeSet):
        raise UnsupportedError(
            f"The dataset {stored.name!r} holds sensor recordings, and this experiment needs "
            "episodes; try sensor-consistency."
        )
    for kind, names, known in (
        ("sensor", config.sensors, stored.sensors),
        ("quantity", config.quantities, stored.state),
    ):
        for name in (name for name in names if name not in known):
            raise InputError(unknown(kind, name, known))
    chosen = [q for q in stored.state if q in (config.quantities or stored.state)]
    moving = tuple(name for name in chosen if name not in stored.still)
    if not moving and (config.needs_state or config.quantities):
        raise UnsupportedError(
            f"The dataset {stored.name!r} has no quantity that moves, so nothing can be scored; "
            "give it a state, or choose other quantities."
        )
    filled = {
        "split_by": Splitting(stored, config.split_by, config.window).by,
        "sensors": tuple(s for s in stored.sensors if s in (config.sensors or stored.sensors)),
        "quantities": moving,
    }
    return config.model_copy(update=filled)


def remarks(config: EpisodesConfig, stored: EpisodeSet | None) -> list[str]:
    """What is left out, and what the split cannot show."""
    if stored is None:
        return []
    splitting, said = Splitting(stored, config.split_by, config.window), []
    if short := len(stored.ids) - len(splitting.usable):
        said.append(f"Left out, as shorter than {config.window} steps: {count(short, 'episode')}.")
    if stored.still:
        still = count(len(stored.still), "quantity", "quantities")
        said.append(f"Left out, since they never move: {still}.")
    if stored.groups and config.split_by == "episode":
        said.append("Split by episode, each group is in training and test, which flatters a model.")
    tested = len({stored.ids[index] for index in splitting.splits(stream(0, "split"))["test"]})
    if splitting.by != "group" and tested < LEAST_UNITS:
        said.append(f"{too_few(tested).capitalize()}.")
    return said
