"""The declaration of `all`. Its own run only records which runs make up a model's report card."""

from collections.abc import Iterator
from typing import Literal

from pydantic import ConfigDict, Field

from ...contract.experiment import Context, Experiment, Preset
from ...contract.records import Metric, Record, Result, Unmeasured
from ...models.config import Model
from ...settings.config import Config
from ...worlds.environments import Environment

NAME = "all"
TESTS_QUEUED = Metric("tests_queued", "Tests that the model and its data support")


class AllConfig(Config):
    """Any other key goes to every test that has it, and a table named for a test to that alone."""

    model_config = ConfigDict(extra="allow")

    model: Model
    """The model to test."""
    dataset: str | None = None
    """A stored dataset, of episodes or of sensor recordings."""
    env: Environment | None = None
    """An environment. Beside a dataset of episodes, it serves only the tests that replay."""
    preset: Literal["quick", "paper"] | None = None
    """Each test starts from the settings of its preset of this name."""
    queued: dict[str, str] = Field(default_factory=dict)
    """Filled in for you: the config hash of each test that applies."""
    not_measured: dict[str, str] = Field(default_factory=dict)
    """Filled in for you: why each of the others does not."""


def _record(config: AllConfig, context: Context) -> Iterator[Record]:
    context.channels.grant(NAME)
    yield Result(
        method=NAME,
        metric=TESTS_QUEUED.name,
        value=len(config.queued),
        n=len(config.queued) + len(config.not_measured),
        population="the tests of a report card",
    )
    for test, reason in config.not_measured.items():
        yield Unmeasured(config.model.method, test, reason)


EXPERIMENT = Experiment(
    name=NAME,
    question="How does a model fare on every test that it and its data support?",
    config=AllConfig,
    run=_record,
    metrics=[TESTS_QUEUED],
    presets={
        "quick": Preset({"preset": "quick"}, seeds=(0, 1, 2)),
        "paper": Preset({"preset": "paper"}, seeds=(0, 1, 2, 3, 4)),
    },
    headlines=lambda config: [],
)
