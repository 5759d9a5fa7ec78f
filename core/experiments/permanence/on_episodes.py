"""The declaration of `permanence` on episodes."""

from functools import partial
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ...basics.errors import InputError
from ...contract.claims import Claim
from ...contract.experiment import Experiment, Headline, StoredDataset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...episodes.episode_set import EpisodeSet
from ...harness import config as shared
from ...harness.config import BASELINES, ROLLOUTS, WindowsConfig
from ...harness.held_out import on_each_test_split
from .measures import LAST_SEEN, QUESTION, on_card, tracks

Fraction = Annotated[float, Field(ge=0, le=1)]


class EpisodePermanenceConfig(WindowsConfig):
    """A gap is usable when the steps of the context before it are visible."""

    hide: Literal["recorded", "blank", "occluder"] | None = None
    """Whether gaps are where the dataset's `visible` says, or are made by blanking steps, or by
    drawing an occluder over frames. Unset: recorded, if the dataset hides anything."""
    gaps: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = Field(
        default=(2, 4, 8, 15), min_length=1, max_length=50
    )
    """The lengths of the gaps that are made. A recorded gap is followed for the longest of them."""
    occluder: tuple[Fraction, Fraction, Fraction, Fraction] = (0.1, 0.1, 0.9, 0.9)
    """Its left, top, right and bottom, as fractions of the frame."""
    error_mark: float = 0.5
    """A model tracks hidden objects when its error is under this fraction of last-seen's."""

    @field_validator("gaps")
    @classmethod
    def _once_each(cls, lengths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(lengths)))

    @model_validator(mode="after")
    def _covers_something(self) -> Self:
        left, top, right, bottom = self.occluder
        if left >= right or top >= bottom:
            raise ValueError("The occluder covers nothing; give its left, top, right and bottom.")
        return self

    @property
    def window(self) -> int:
        return self.context + max(self.gaps) + 1


def prepare(
    config: EpisodePermanenceConfig, stored: StoredDataset | None
) -> EpisodePermanenceConfig:
    """The shared checks, and where the gaps come from."""
    config = shared.prepare(config, stored)
    if not isinstance(stored, EpisodeSet):
        return config
    hides = stored.visible is not None and not stored.visible.all()
    if config.hide == "recorded" and not hides:
        raise InputError(f"The dataset {stored.name!r} hides no step; set hide=blank to make gaps.")
    if config.hide == "occluder" and not set(config.sensors) & set(stored.cameras):
        raise InputError("An occluder is drawn over frames, and no sensor has any; set hide=blank.")
    return config.model_copy(update={"hide": config.hide or ("recorded" if hides else "blank")})


_UNITS = "in its own units; with no condition, their mean in standard deviations of training steps"

METRICS = (
    Metric("hidden_error", f"A quantity's distance from the truth while hidden, {_UNITS}", "lower"),
    Metric("reappearance_error", "The same at the first visible step, before seeing it", "lower"),
    Metric("memory_sensitivity", "The rise in hidden_error under a reset or a shorter context"),
    Metric("coverage_90", "Hidden values inside their 90% interval", "", "values"),
    shared.TEST_EPISODES,
)


def _claims(config: EpisodePermanenceConfig) -> list[Claim]:
    return [Claim(f"{m} tracks hidden objects", partial(tracks, m)) for m in config.models]


def _headlines(config: EpisodePermanenceConfig) -> list[Headline]:
    own = [f"{m}{part}" for m in config.models for part in ("", "/encode", "/floor")]
    return [
        *(
            Headline(method, metric)
            for metric in ("hidden_error", "reappearance_error", "coverage_90")
            for method in (LAST_SEEN, *BASELINES[1:], *own)
        ),
        *(Headline(method, "memory_sensitivity", "reset") for method in own),
    ]


PLOTS = (
    Plot("Error through the gap", "sweep", "hidden_error", "horizon", log=True),
    Plot("Error at reappearance", "sweep", "reappearance_error", "length", log=True),
    Plot("Each episode", "units", "hidden_error", log=True),
    Plot("Predicted and true", "rollouts", artifact=ROLLOUTS, about="A gap of each episode."),
    Plot(
        "Does it use its memory?",
        "seeds",
        "memory_sensitivity",
        reference=(0, "no memory"),
        about="How much worse it does when the steps before the gap are blanked too.",
    ),
    Plot("With a shorter context", "sweep", "hidden_error", "context"),
)

EXPERIMENT = Experiment(
    name="permanence",
    question=QUESTION,
    config=EpisodePermanenceConfig,
    run=on_each_test_split(f"{__package__}.episodes_pipeline"),
    rehearse=deferred(f"{__package__}.episodes_pipeline"),
    metrics=METRICS,
    presets=shared.PRESETS,
    claims=_claims,
    protocol=shared.PROTOCOL,
    data=shared.data_source,
    prepare=prepare,
    remarks=shared.remarks,
    headlines=_headlines,
    plots=PLOTS,
    on_card=on_card,
)
