"""The claims of `open-loop`. Each is about the last step, and the mean over the quantities."""

from dataclasses import replace
from functools import partial

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Headline
from ...contract.intervals import ratio
from ...harness.asking.sampling import check_noise_repeats
from ...harness.config import BASELINES
from ...numerics.paired import Interval

# Other actions move such predictions by a hundredth of the distance that the state itself goes.
_HARDLY_MOVED = 1e-4


def claims(methods: list[str], horizon: int) -> list[Claim]:
    """That each method beats each baseline and uses its actions, and that any spread is right."""
    found = []
    for method in methods:
        error = Headline(method, "nmse", axis="horizon", level=horizon)
        for baseline in BASELINES:
            statement = f"{method} beats {baseline} at horizon {horizon}"
            found.append(Claim(statement, partial(_beats, error, baseline)))
        found.append(Claim(f"{method} uses its actions", partial(_uses_actions, error)))
        statement, applies = f"{method} knows its own error", partial(_has_a_spread, error)
        found.append(Claim(statement, partial(_knows_its_error, error), applies=applies))
    return found


def _has_a_spread(error: Headline, run: Evidence) -> bool:
    return run.has(**vars(replace(error, metric="spread_ratio")))


def _beats(error: Headline, baseline: str, run: Evidence) -> Finding:
    """Where the errors tie, a model that gives a spread can still win or lose on its CRPS."""
    theirs = replace(error, method=baseline)
    intervals = {"ratio": ratio(run, error, theirs)}
    if (holds := intervals["ratio"].under(1)) is None and _has_a_spread(error, run):
        intervals["CRPS ratio"] = ratio(run, *(replace(e, metric="crps") for e in (error, theirs)))
        holds = intervals["CRPS ratio"].under(1)
    figures = {"NMSE": run.value(**vars(error)), baseline: run.value(**vars(theirs))}
    return Finding(holds, figures, intervals)


def _uses_actions(error: Headline, run: Evidence) -> Finding:
    """Large errors of another kind bring the sensitivity near 1, so that alone refutes nothing."""
    check_noise_repeats(run, error.method)
    found = ratio(run, replace(error, metric="nmse_other_actions"), error)
    effect, sensitivity = (
        run.value(**vars(replace(error, metric=each)))
        for each in ("action_effect", "action_sensitivity")
    )
    ignores = effect < _HARDLY_MOVED and found.under(run.config["sensitivity_mark"])
    holds = False if ignores else found.over(1)
    return Finding(holds, {"sensitivity": sensitivity}, {"sensitivity": found})


def _knows_its_error(error: Headline, run: Evidence) -> Finding:
    squares = ratio(run, replace(error, metric="predicted_nmse"), error)
    found = Interval(max(squares.low, 0) ** 0.5, squares.high**0.5)
    mark, value = (
        run.config["spread_mark"],
        run.value(**vars(replace(error, metric="spread_ratio"))),
    )
    return Finding(found.between(1 / mark, mark), {"spread ratio": value}, {"spread ratio": found})
