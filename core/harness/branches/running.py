"""One run of a test of several sensors: each method is fitted and asked with each of its parts."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...basics.errors import BudgetError, ModelRaisedError, UnsupportedError, listing
from ...contract.experiment import Context
from ...contract.records import Record
from ...models.config import Model
from ...models.under_test import ModelUnderTest, own_model
from ..asking.encoding import call, usual_reads
from ..asking.forecaster import OBSERVATIONS, Forecaster
from ..baselines.fitting import fitted
from ..baselines.handcrafted import Fitted, Linear, Population
from ..baselines.learned import LearnedModel
from ..config import DATA, LEARNED
from ..harness import Harness
from .branch import Branch
from .config import LINEAR, POPULATION, SHUFFLED, BranchesConfig
from .scorer import BranchScorer


def run(
    kind: type[BranchScorer[Any]], config: BranchesConfig, context: Context
) -> Iterator[Record]:
    """Score the population, by which errors are divided, then the user's model, and then ours."""
    scorer, sizes = kind(Harness(config, context)), (config.context, config.horizon)

    def ours(name: str, model: Fitted) -> Iterator[Record]:
        subject = yield from fitted(model.harness, name, model)
        yield from scorer.score(Forecaster(model.harness, subject))

    if not context.rehearsing:
        yield from ours(POPULATION, Population(Branch(scorer.harness, []), *sizes))
    if config.model:
        for part in scorer.parts:
            yield from _own(config.model, part, scorer)
    if context.rehearsing:
        return
    if config.model:
        yield from scorer.joined(config.model.method)
    if not context.model_only:
        for name, part in scorer.controls().items():
            yield from ours(name, Linear(part, *sizes))
        for part in scorer.parts:
            yield from ours(part.named(LINEAR), Linear(part, *sizes))
        yield from scorer.joined(LINEAR)
    if config.learned.updates and not context.model_only:
        for part in scorer.parts:
            yield from ours(part.named(LEARNED), LearnedModel(part, *sizes, part.sole))
        yield from scorer.joined(LEARNED)
    yield from scorer.harness.summary()
    yield from scorer.summary()


def _own(config: Model, part: Branch, scorer: BranchScorer[Any]) -> Iterator[Record]:
    """Each part has a fresh copy of the user's model, so nothing carries over from another."""
    own = own_model(
        config, part.context, scorer.asks, [LINEAR, LEARNED, POPULATION, SHUFFLED, DATA]
    )
    if not getattr(own.model, "any_sensors", False):
        raise UnsupportedError(
            f"It asks {own.name} to predict from one sensor at a time; if predict works when "
            "some sensors' channels are absent, give the model the attribute any_sensors = True."
        )
    own.name = part.named(own.name)
    part.grant(own, usual_reads(part, own))
    try:
        part.fit(own, scorer.steps_to_fit_on)
        yield from scorer.score(Forecaster(_answered_in(part, own, scorer), own))
    except (BudgetError, ModelRaisedError) as error:
        if own.name == config.method:
            raise
        hint = f"It declares any_sensors, so it must work with only {listing(part.channels)}."
        raise type(error)(f"{error} {hint}") from error.__cause__
    yield from own.weights(part.named("trained"))


def _answered_in(part: Branch, own: ModelUnderTest, scorer: BranchScorer[Any]) -> Branch:
    """Where a branch predicts every sensor, and those show the state, no readout is needed.

    It is still handed only its budget. A copy that was trained apart never met the other sensors.
    """
    whole = Branch(scorer.harness, scorer.harness.sensors.names)
    observes = getattr(own.model, "predicts", OBSERVATIONS) == OBSERVATIONS
    if own.train or not (part.sole and observes and whole.sensors.show_the_state):
        return part
    answer = call(part, own, "predict", part.hand(own.name, scorer.windows[:2], part.layout(own)))
    if not (isinstance(answer, Mapping) and set(whole.channels) <= set(answer)):
        return part
    whole.sole = part.sole
    return whole
