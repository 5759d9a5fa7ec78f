"""The settings that every test on episodes has, and their checks against the data."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ..basics.errors import InputError, UnsupportedError, unknown
from ..basics.text import count
from ..contract.experiment import Generated, Preset, stream
from ..contract.intervals import LEAST_UNITS, too_few
from ..contract.records import Metric
from ..episodes.episode_set import EpisodeSet
from ..episodes.splitting import Splitting
from ..models.config import Model, own_methods
from ..settings.config import Config, SomeNames
from ..worlds.environments import Environment
from ..worlds.point_mass.physics import ID, World
from ..worlds.shifts import Shifts

DATA, LEARNED, LAST_SEEN = "data", "learned", "last-seen"
BASELINES = ("no-change", "constant-velocity", "linear")
ROLLOUTS = "rollouts.safetensors"
TEST_EPISODES = Metric("test_episodes", "Episodes in the test split")
PROTOCOL = 2
PRESETS = {
    "quick": Preset({"learned": {"updates": 500}, "windows": 500}, seeds=(0, 1, 2)),
    "paper": Preset(seeds=(0, 1, 2, 3, 4)),
}


class Learned(Config):
    """The settings for training our small recurrent model on the episodes."""

    updates: int = Field(default=2000, ge=0)
    """Gradient updates. 0 leaves this model out."""
    width: int = Field(default=96, ge=1, le=2048)
    """Units in each of its hidden layers."""
    memory: int = Field(default=8, ge=1, le=2048)
    """Numbers that it carries from step to step, besides the state."""
    batch: int = Field(default=128, ge=1, le=4096)
    """Windows in a batch."""
    learning_rate: float = Field(default=1e-2, gt=0)
    """Adam's first rate."""


class EpisodesConfig(Config):
    """Where the episodes come from, and how the model is handed them."""

    model: Model | None = None
    """Your own model, tested beside the baselines."""
    dataset: str | None = None
    """A stored dataset of episodes."""
    env: Environment | None = None
    """Instead, an environment, from which each seed records episodes of its own."""
    world: World | None = None
    """With neither, the test runs on the point mass, and these are its settings."""
    trajectories: int | None = Field(default=None, ge=10, le=20_000)
    """Episodes of the point mass that each seed records. Unset: 500."""
    shifts: Shifts = Field(default_factory=dict)
    """By name, other arguments for the environment, or another factory as `module:function`.
    Nothing is fitted in a shift, and each is scored as the split `test-NAME`."""
    pixels: bool = False
    """Whether the model sees the environment's rendered frames."""
    split_by: Literal["group", "episode"] | None = None
    """What each seed splits 60 / 20 / 20. Unset: groups, where there are any. It is only for
    a dataset with no splits of its own."""
    sensors: SomeNames = ()
    """The sensors that are used. Unset: all."""
    quantities: SomeNames = ()
    """The quantities that are scored. Unset: all that move; on the point mass, a test that scores
    distances takes the position alone."""
    batch_size: PositiveInt | None = None
    """Rows in each call to the model. Unset: 256 of vectors, up to 64 of frames, and fewer of
    wide latents."""
    layout: Literal["hwc", "chw"] | None = None
    """Frames as uint8 with the channels last, or as floats from 0 to 1 with the channels first.
    Unset: the model's attribute `layout`, or else the former."""
    pooling: Literal["mean", "first", "none"] = "mean"
    """What is kept of the tokens of a `last_hidden_state`."""
    clip: PositiveInt | None = None
    """Steps that `encode` gets in each row. Unset: 32 of frames, and whole episodes of vectors
    unless their latents are too wide."""
    stride: PositiveInt = 1
    """A readout is fitted, and a probe scored, on every so many steps."""
    frame_skip: int = Field(default=1, ge=1, le=1000)
    """The model's step is so many recorded steps, and its action theirs side by side. `context`,
    `horizon` and the like count the model's steps."""
    context: int = Field(default=2, ge=1, le=1000)
    """Steps that the model sees before it predicts."""
    windows: int = Field(default=2000, ge=2, le=1_000_000)
    """The most windows that are scored. If the test split has more, so many are drawn."""
    samples: int = Field(default=20, ge=2, le=1000)
    """Futures drawn for each window, from a model that samples."""
    learned: Learned = Learned()
    """Our small model, trained in the run."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        ours = self.world is not None or self.trajectories is not None
        if (self.dataset is not None) + (self.env is not None) + ours > 1:
            raise ValueError(
                "Name one source of episodes: dataset=NAME for a stored dataset, or env=ID for a "
                "Gymnasium environment. In Python they are data= and env=. With neither, world "
                "and trajectories set up the point mass."
            )
        if self.shifts and self.dataset is not None:
            raise ValueError(
                "shifts are for an environment, since a recording cannot be made again with other "
                "physics; a dataset can have further splits of its own, named test-NAME."
            )
        if self.pixels and self.env is None:
            raise ValueError("pixels is for an environment; on a dataset, choose with sensors.")
        if self.dataset is None and self.env is None:
            if self.frame_skip > 1:
                raise ValueError(f"frame_skip needs a dataset or an env, such as env={ID}.")
            vars(self).update(world=self.world or World(), trajectories=self.trajectories or 500)
            usual = self.on_the_point_mass()
            vars(self).update({k: usual[k] for k in usual.keys() - self.model_fields_set})
        return self

    def on_the_point_mass(self) -> dict[str, Any]:
        """The settings that have other defaults there."""
        return {"quantities": ("position",)}

    @property
    def environment(self) -> Environment | None:
        """Where its episodes are recorded, unless they are stored."""
        if not (self.world and self.trajectories):
            return self.env
        arguments = self.world.model_dump(exclude={"steps"})
        return Environment(
            id=ID, args=arguments, episodes=self.trajectories, steps=self.world.steps
        )

    @property
    def replays(self) -> dict[str, dict[str, Any]]:
        """By name, other arguments with which the environment plays the test episodes again."""
        return {}

    @property
    def window(self) -> int:
        """The steps of a window: its context, and all that follow."""
        raise NotImplementedError

    @property
    def shortest(self) -> int:
        """The steps that an episode must have to be of use."""
        return self.window

    @property
    def needs_state(self) -> bool:
        """Whether nothing could be measured without a quantity that moves."""
        return True

    @property
    def models(self) -> list[str]:
        """The names of our model and the user's, where they take part."""
        return [*([LEARNED] if self.learned.updates else []), *own_methods(self.model)]

    def source(self) -> str | Generated | None:
        """The stored dataset, or the settings that determine what an environment gives."""
        if self.dataset is not None:
            return self.dataset
        keys = {"env", "pixels"} if self.env else {"world", "trajectories"}
        settings = self.model_dump(
            mode="json", include=keys | ({"shifts"} if self.shifts else keys)
        )
        return Generated(self.env.name if self.env else "point-mass", settings)

    def fitted_to(self, episodes: EpisodeSet) -> Self:
        """With what depends on the data filled in. Raises InputError for a misfit."""
        for kind, names, known in (
            ("sensor", self.sensors, episodes.sensors),
            ("quantity", self.quantities, episodes.state),
        ):
            for name in (name for name in names if name not in known):
                raise InputError(unknown(kind, name, known))
        chosen = [q for q in episodes.state if q in (self.quantities or episodes.state)]
        moving = tuple(name for name in chosen if name not in episodes.still)
        if not moving and (self.needs_state or self.quantities):
            raise UnsupportedError(
                f"The dataset {episodes.name!r} has no quantity that moves, so nothing can be "
                "scored; give it a state, or choose other quantities."
            )
        filled = {
            "split_by": Splitting(episodes, self.split_by, self.shortest).by,
            "sensors": tuple(
                s for s in episodes.sensors if s in (self.sensors or episodes.sensors)
            ),
            "quantities": moving,
        }
        return self.model_copy(update=filled)

    def remarks(self, episodes: EpisodeSet) -> list[str]:
        """What is left out, and what the split cannot show."""
        splitting, said = Splitting(episodes, self.split_by, self.shortest), []
        if short := len(episodes.ids) - len(splitting.usable):
            left_out = count(short, "episode")
            said.append(f"Left out, as shorter than {self.shortest} steps: {left_out}.")
        if episodes.still:
            still = count(len(episodes.still), "quantity", "quantities")
            said.append(f"Left out, since they never move: {still}.")
        if episodes.groups and self.split_by == "episode":
            said.append(
                "Split by episode, each group is in training and test, which flatters a model."
            )
        tested = {episodes.ids[index] for index in splitting.splits(stream(0, "split"))["test"]}
        if splitting.by != "group" and len(tested) < LEAST_UNITS:
            said.append(f"{too_few(len(tested)).capitalize()}.")
        return said


class RolloutConfig(EpisodesConfig):
    """The config of a test in which a model predicts from a context and all the actions."""

    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps that it predicts."""

    @property
    def window(self) -> int:
        return self.context + self.horizon
