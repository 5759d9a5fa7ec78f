"""The settings of every test on a sensor dataset."""

from typing import Literal, TypeAlias

from pydantic import Field

from ...datasets.dataset import MIN_DEV_ENTITIES, MIN_TEST_ENTITIES
from ...datasets.synthetic import NAME, SyntheticHaptic
from ...models.config import Model
from ...settings.config import Config

ConditionName: TypeAlias = str | float | dict[str, str | float]


class PanelsConfig(Config):
    """Settings left unset are filled in from the dataset before the run is queued."""

    dataset: str = NAME
    """A name from `worldlab data list`."""
    model: Model | None = None
    """Your own compiler, tested beside ours."""
    sensors: tuple[str, str] | None = None
    """The two sensors to compare. Unset: the dataset's two."""
    target: str | None = None
    """The sensor whose responses are predicted. Unset: the second of `sensors`."""
    panel_a: tuple[ConditionName, ...] | None = Field(default=None, min_length=1)
    """Conditions that one compiler sees. Only the Cluster Haptic grid has default panels."""
    panel_b: tuple[ConditionName, ...] | None = Field(default=None, min_length=1)
    """Conditions that the other sees. Those in neither panel are the bridge queries."""
    fit_repeats: tuple[int, ...] | None = Field(default=None, min_length=1)
    """Repeats that models read. Unset: those not scored, or the first half."""
    score_repeats: tuple[int, ...] | None = Field(default=None, min_length=1)
    """Repeats that predictions are scored against. Unset: the rest."""
    test_entities: int | None = Field(default=None, ge=MIN_TEST_ENTITIES)
    """How many entities are tested, unless the dataset has its own splits. Unset: a fifth."""
    dev_entities: int | None = Field(default=None, ge=MIN_DEV_ENTITIES)
    """How many entities choose ridge strengths and checkpoints. Unset: a fifth."""
    split_seed: int | None = Field(default=None, ge=0)
    """Fixes the split across seeds. Unset: each seed has a split of its own."""
    rank: int = Field(default=6, ge=1)
    """The dimension of the chart."""
    executor: Literal["linear", "neural"] = "linear"
    """A linear map for each query, or one network conditioned on the query."""
    compiler: Literal["ridge", "set-encoder"] = "ridge"
    """Ridge regression on the whole panel, or a network pooled over its conditions."""
    updates: int = Field(default=1500, ge=1)
    """Gradient updates for each network."""
    width: int = Field(default=96, ge=1, le=4096)
    """Hidden units in each layer of a network."""
    synthetic: SyntheticHaptic | None = None
    """Settings of `synthetic-haptic`."""
