"""One run of any test on episodes."""

from collections.abc import Iterator
from typing import Any

from ..contract.experiment import Context
from ..contract.records import Record, Result
from ..models.under_test import ModelUnderTest, own_model
from .asking.encoding import usual_reads
from .baselines.fitting import baselines
from .config import BASELINES, DATA, LAST_SEEN, LEARNED, EpisodesConfig
from .scorer import Scorer


def run(
    kind: type[Scorer[Any]], metric: str, config: EpisodesConfig, context: Context
) -> Iterator[Record]:
    """Score the user's model, and then the baselines. `metric` is the test's main one."""
    if (scorer := kind.set_up(config, context)) is None:
        return
    harness, rivals = scorer.harness, scorer.rivals()

    def scored(model: ModelUnderTest) -> Iterator[Record]:
        for record in scorer.take(model):
            if isinstance(record, Result) and record.unit:
                harness.unit_results.append(record)
            yield record

    def take(model: ModelUnderTest) -> Iterator[Record]:
        harness.grant(model, usual_reads(harness, model))
        harness.fit(model, scorer.steps_to_fit_on)
        yield from scored(model)

    if config.model:
        taken = [*BASELINES, LAST_SEEN, LEARNED, DATA, *scorer.taken, *rivals]
        own = own_model(config.model, context, scorer.asks, taken)
        yield from take(own)
        yield from own.weights()
    if harness.quantities.scored and not context.model_only:
        for baseline in (yield from baselines(harness, scorer.baselines, metric)):
            yield from scored(baseline)
        for name, model in rivals.items():
            yield from take(ModelUnderTest(name, model, context, train=hasattr(model, "fit")))
    yield from harness.summary()
    yield from scorer.summary()
