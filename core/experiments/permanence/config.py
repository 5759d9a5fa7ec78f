"""The settings of `permanence`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from ...basics.errors import InputError
from ...episodes.episode_set import EpisodeSet
from ...harness.config import EpisodesConfig

Fraction = Annotated[float, Field(ge=0, le=1)]


class PermanenceConfig(EpisodesConfig):
    """A gap is usable when the steps of the context before it are visible."""

    hide: Literal["recorded", "blank", "occluder"] | None = None
    """Whether gaps are where the episodes' `visible` says, or are made by blanking steps, or by
    drawing an occluder over frames. Unset: recorded, if the episodes hide anything."""
    gaps: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = Field(
        default=(2, 4, 8, 15), min_length=1, max_length=50
    )
    """The lengths of the gaps that are made. A recorded gap is followed for the longest of them,
    and on the point mass to its end."""
    occluder: tuple[Fraction, Fraction, Fraction, Fraction] = (0.1, 0.1, 0.9, 0.9)
    """Its left, top, right and bottom, as fractions of the frame."""
    history: int = Field(default=0, ge=0, le=1000)
    """Steps before the context that `track` and `encode` get too. On the point mass: all."""
    contexts: tuple[PositiveInt, ...] = Field(default=(1, 2, 4, 8), max_length=50)
    """Steps kept before a gap, in the truncation test, where that is fewer than a method had."""
    half_widths: tuple[Annotated[float, Field(gt=0, lt=0.5)], ...] = Field(
        default=(), max_length=50
    )
    """For the point mass: the bands of a sweep, laid over the test episodes with no actions.
    There, unless it is set: 0.05 to 0.25 in steps of 0.05."""
    scenes: int = Field(default=0, ge=0, le=10_000)
    """The most scenes of the identity test. On the point mass: 100."""
    objects: int = Field(default=2, ge=2, le=8)
    """Alike objects in each, which are hidden together."""
    error_mark: float = 0.5
    """A model tracks hidden objects when its error is under this fraction of last-seen's."""
    switch_mark: float = 0.1
    """It keeps identities when under this fraction of scenes end in a switch."""

    @field_validator("gaps", "contexts", "half_widths")
    @classmethod
    def _once_each(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        left, top, right, bottom = self.occluder
        if left >= right or top >= bottom:
            raise ValueError("The occluder covers nothing; give its left, top, right and bottom.")
        if self.half_widths and not self.world:
            raise ValueError("half_widths is for the point mass, so name no dataset or env.")
        return self

    def on_the_point_mass(self) -> dict[str, Any]:
        assert self.world
        widths = {"half_widths": (0.05, 0.1, 0.15, 0.2, 0.25), "history": self.world.steps}
        return super().on_the_point_mass() | widths | {"scenes": 100}

    @property
    def replays(self) -> dict[str, dict[str, Any]]:
        return {f"band {each}": {"half_width": each, "push": 0.0} for each in self.half_widths}

    @property
    def window(self) -> int:
        if self.world and self.hide != "blank":
            return max(self.world.steps + 1, self.context + 2)
        return self.context + max(self.gaps) + 1

    def fitted_to(self, episodes: EpisodeSet) -> Self:
        config = super().fitted_to(episodes)
        hides = episodes.visible is not None and not episodes.visible.all()
        if config.hide == "recorded" and not hides:
            raise InputError(
                f"The dataset {episodes.name!r} hides no step; set hide=blank to make gaps."
            )
        if config.hide == "occluder" and not set(config.sensors) & set(episodes.cameras):
            raise InputError(
                "An occluder is drawn over frames, and no sensor has any; set hide=blank."
            )
        return config.model_copy(update={"hide": config.hide or ("recorded" if hides else "blank")})
