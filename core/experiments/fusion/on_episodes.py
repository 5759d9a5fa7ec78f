"""`fusion` on episodes: a method with all its sensors, against its branches and two controls."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Headline
from ...contract.records import Record
from ...harness.asking.forecaster import Forecaster
from ...harness.branches.branch import Branch, Mismatched
from ...harness.branches.config import AVERAGED, LINEAR, MISMATCHED, BranchesConfig, branches_in
from ...harness.branches.declaring import at_the_end, on_branches, plots_of_accuracy
from ...harness.branches.scorer import BranchScorer, Estimate
from ...harness.panels.accuracy import OF_ACCURACY
from .experiment import QUESTION, beats


class Fusing(BranchScorer[BranchesConfig]):
    """Beside its branches, each method is fitted and asked with all the sensors."""

    @property
    def parts(self) -> list[Branch]:
        return [*self.branches, Branch(self.harness, self.harness.sensors.names)]

    def score(self, method: Forecaster) -> Iterator[Record]:
        yield from super().score(method)
        if len(self.harness.sensors_of(method.name)) > 1 and not self.harness.context.rehearsing:
            self.harness.context.channels.alike(name := f"{method.name}/{MISMATCHED}", method.name)
            yield from self.nmmse(name, Estimate.of(method.forecast(self._mismatched)))

    def joined(self, name: str) -> Iterator[Record]:
        parts = [branch.named(name) for branch in self.branches]
        alone = [self.predicted[part] for part in parts]
        with np.errstate(all="ignore"):
            mean = self.harness.quantities.meanings.mean(np.stack([each.state for each in alone]))
            excess = np.sum([each.excess for each in alone], axis=0) / len(alone) ** 2
        self.charge(averaged := f"{name}/{AVERAGED}", parts)
        yield from self.nmmse(averaged, Estimate(mean, excess))

    @cached_property
    def _mismatched(self) -> Mismatched:
        """The test windows, with the last sensor from a window of another episode."""
        rng, own = self.harness.rng("mismatch"), self.windows
        others = [rng.choice(np.flatnonzero(self.units != unit)) for unit in self.units]
        last = self.harness.sensors.names[-1]
        return Mismatched(own.rows, own.action_rows, sensor=last, borrowed=own.rows[others])


def _beats(own: Headline, control: str | None, run: Evidence) -> Finding:
    others = [f"{own.method}/{control}"] if control else branches_in(run, own.method)
    return beats(own, others, run, noun="test episode")


def _claims(config: BranchesConfig) -> list[Claim]:
    rivals = {
        "each single sensor": None,
        "the mismatched control": MISMATCHED,
        "the plain average": AVERAGED,
    }
    return [
        Claim(
            f"With all sensors, {method} beats {words}",
            partial(_beats, at_the_end(config, method, "nmmse"), control),
        )
        for method in config.methods
        for words, control in rivals.items()
    ]


def _headlines(config: BranchesConfig) -> list[Headline]:
    return [
        at_the_end(config, each, "nmmse")
        for m in config.methods
        for each in (m, *config.branches_of(m), f"{m}/{AVERAGED}", f"{m}/{MISMATCHED}")
    ]


EXPERIMENT = on_branches(
    name="fusion",
    question=QUESTION,
    config=BranchesConfig,
    scorer=Fusing,
    metrics=OF_ACCURACY[:1],
    claims=_claims,
    headlines=_headlines,
    plots=plots_of_accuracy,
    on_card=lambda config, model: (
        at_the_end(config, model, "nmmse"),
        at_the_end(config, LINEAR, "nmmse"),
    ),
)
