"""The settings, metrics and claims that the experiments by replay share."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, model_validator

from ...basics.errors import UnsupportedError
from ...contract.claims import Claim, Evidence, Finding, NotMeasuredError
from ...contract.experiment import Preset
from ...contract.records import Metric
from .. import config as shared
from ..asking.sampling import REPEATABLE, check_noise_repeats
from ..config import BASELINES, DATA, EpisodesConfig

UNITS = "in its own units; with no condition, all of them in standard deviations of training steps"
OF_TRIALS = (
    Metric("true_effect", f"The root mean square of a quantity's true difference, {UNITS}"),
    Metric("trials_ended", "Trials that were left out, because the episode ended in them"),
    REPEATABLE,
)
PRESETS = {
    "quick": Preset({"learned": {"updates": 500}, "windows": 100}, seeds=(0, 1, 2)),
    "paper": shared.PRESETS["paper"],
}


class ReplayConfig(EpisodesConfig):
    """A trial replays a test episode up to the end of a context, and goes on from there."""

    windows: int = Field(default=200, ge=2, le=100_000)
    """The most trials. If the test episodes have room for more, so many are drawn."""
    least_effect: float = Field(default=0.005, ge=0)
    """A true difference of fewer standard deviations than this is too small to judge."""

    @model_validator(mode="after")
    def _can_be_replayed(self) -> Self:
        if self.dataset:
            raise UnsupportedError(
                "A recording cannot be replayed with other actions; "
                "this test needs an environment, given as env=ID."
            )
        return self


class PairsConfig(ReplayConfig):
    """A trial replays a test episode up to the end of a context, and goes on from there twice."""

    error_mark: float = 0.25
    """A model predicts a difference when its error is under this fraction of predicting none."""

    @property
    def methods(self) -> list[str]:
        """In the order of the summary, each model followed by its floor."""
        return [BASELINES[2], *(m + part for m in self.models for part in ("", "/floor"))]


def too_small(size: float, least: float) -> str:
    """Why a difference of that size cannot be judged."""
    return (
        f"the true difference is {size:.2g} standard deviations, under least_effect = {least:g}, "
        "and too small to judge"
    )


def claim(method: str, words: str, test: Callable[[str, Evidence], Finding]) -> Claim:
    """A claim that is left open when the two futures hardly differ, or their noise does."""

    def judged(run: Evidence) -> Finding:
        size, least = run.value(DATA, "true_effect"), run.config["least_effect"]
        if size <= least:
            raise NotMeasuredError(too_small(size, least))
        check_noise_repeats(run, method)
        return test(method, run)

    return Claim(f"{method} {words}", judged)
