"""Falsifiable statements, judged from the stored results of one config over its seeds."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from ..basics.dotted_keys import flatten
from ..basics.text import count
from ..numerics.paired import Interval
from .records import POSSIBLY_SEEN, Result

Verdict: TypeAlias = Literal[
    "holds", "fails", "lacks evidence", "too short to judge", "fails as designed"
]


class NotMeasuredError(Exception):
    """The run has no such result, or has none that is a number."""


class DivergedError(Exception):
    """The method that a claim is about gave NaN or infinity, which refutes the claim."""


Place: TypeAlias = tuple[str, str, str, str, str, float | None]
"""A result's method, metric, split, condition, axis and level."""


class Evidence:
    """One run's config and results."""

    def __init__(self, config: Mapping[str, Any], results: Iterable[Result]) -> None:
        self.config = config
        self.runs_with: Callable[[Mapping[str, Any]], Sequence[Evidence]] = lambda wanted: (
            [self] if wanted == config else []
        )
        self._results = {result.key: result for result in results}
        self.units_at: Callable[[Place], Iterable[Result]] = lambda place: (
            each for key, each in self._results.items() if key[:-1] == place and each.unit
        )
        self._methods_read: set[str] = set()

    @classmethod
    def of_rows(cls, config: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> Self:
        """The evidence in one run's stored result rows."""
        return cls(config, map(Result.of_row, rows))

    @property
    def methods(self) -> list[str]:
        """The methods that have a result, in the order of their names."""
        return sorted({each.method for each in self._results.values()})

    def where(self, **settings: Any) -> "Evidence":
        """The run of the same study and seed whose config differs in just these settings."""
        found = self.runs_with({**self.config, **settings})
        if len(found) != 1:
            wanted = ", ".join(f"{key}={value}" for key, value in settings.items())
            raise NotMeasuredError(
                f"the study has {'several runs' if found else 'no run'} with {wanted}"
            )
        found[0]._methods_read = self._methods_read
        return found[0]

    def value(
        self,
        method: str,
        metric: str,
        condition: str = "",
        split: str = "test",
        *,
        axis: str = "",
        level: float | None = None,
    ) -> float:
        """One result's value. If the run lacks it, this raises, and the claim lacks evidence."""
        if math.isnan(value := self._result((method, metric, split, condition, axis, level)).value):
            raise NotMeasuredError(f"{metric} of {method} is NaN")
        return value

    def units(
        self,
        method: str,
        metric: str,
        condition: str = "",
        split: str = "test",
        *,
        axis: str = "",
        level: float | None = None,
    ) -> dict[str | None, Result]:
        """The same result for each single unit, by its name."""
        self._result(place := (method, metric, split, condition, axis, level))
        if not (found := {each.unit: each for each in self.units_at(place)}):
            raise NotMeasuredError(f"{metric} of {method} was not kept for single units")
        return found

    def has(
        self,
        method: str,
        metric: str,
        condition: str = "",
        split: str = "test",
        *,
        axis: str = "",
        level: float | None = None,
    ) -> bool:
        """Whether the run has a result."""
        return (method, metric, split, condition, axis, level, None) in self._results

    def _result(self, place: Place) -> Result:
        method, metric = place[:2]
        self._methods_read.add(method)
        if (result := self._results.get((*place, None))) is None:
            raise NotMeasuredError(f"{metric} of {method} was not measured")
        if result.population.endswith(POSSIBLY_SEEN):
            raise NotMeasuredError(f"{method} was scored on data{POSSIBLY_SEEN[1:]}")
        return result


@dataclass(frozen=True)
class Finding:
    """What one seed shows: True, False or None for undecided, and the figures behind it."""

    holds: bool | None
    figures: Mapping[str, float]
    intervals: Mapping[str, Interval] = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    """A statement that must be true in every seed. `published` is a source's figure, as text."""

    statement: str
    test: Callable[[Evidence], Finding]
    published: str = ""
    control: bool = False
    """Whether it is meant to fail, and so shows that the test can tell."""
    budget: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The least settings, by dotted key, and 'seeds' with which a run can judge the claim."""
    applies: Callable[[Evidence], bool] | None = None
    """If it is given, the claim is made only where it is true of some seed."""


@dataclass(frozen=True)
class Judgement:
    """A claim's verdict, and its reason in words. The statement marks any oracle that it names."""

    statement: str
    verdict: Verdict
    evidence: str
    published: str = ""
    split: str = "test"
    """The one that it was judged on. The statement ends by naming any other than 'test'."""


def made(claims: Iterable[Claim], seeds: Collection[Evidence]) -> list[Claim]:
    """Those of the claims that apply."""
    return [each for each in claims if not each.applies or any(map(each.applies, seeds))]


def judge(
    claim: Claim, seeds: Sequence[Evidence], unfinished: int = 0, oracles: Collection[str] = ()
) -> Judgement:
    """One seed against the claim refutes it; it holds only when every seed asked for agrees."""
    outcomes, gaps, methods = [], [], set[str]()
    figures: dict[str, list[float]] = {}
    ends: dict[str, list[float]] = {}
    for seed in seeds:
        seed._methods_read = methods
        try:
            finding = claim.test(seed)
            numbers = {name: float(value) for name, value in finding.figures.items()}
            outcomes.append(None if finding.holds is None else bool(finding.holds))
        except NotMeasuredError as gap:
            gaps.append(str(gap))
        except DivergedError as diverged:
            outcomes.append(False)
            gaps.append(str(diverged))
        except Exception as error:  # a claim is anyone's code
            gaps.append(unjudged(claim.statement, error).evidence)
        else:
            for name, value in numbers.items():
                figures.setdefault(name, []).append(value)
            for name, interval in finding.intervals.items():
                ends.setdefault(name, []).extend([interval.low, interval.high])
    agree, asked = outcomes.count(True), len(seeds) + unfinished

    parts = [f"{agree} of {count(asked, 'seed')}"] if outcomes else []
    if None in outcomes:
        parts.append(f"{outcomes.count(None)} undecided")
    if unfinished:
        parts.append(f"{unfinished} without results")
    parts += dict.fromkeys(gaps)
    for name, values in figures.items():
        low, high = f"{min(values):.3g}", f"{max(values):.3g}"
        parts.append(f"{name} {low}" if low == high else f"{name} {low} to {high}")
    for name, values in ends.items():
        which = "interval" if len(values) == 2 else "intervals"
        parts.append(f"95% {which} of the {name} within [{min(values):.3g}, {max(values):.3g}]")

    statement = claim.statement
    for name in sorted(methods.intersection(oracles) - {"oracle"}):
        whole_word = rf"(?<![\w/-]){re.escape(name)}(?![\w/-])"
        statement, named = re.subn(whole_word, r"\g<0> (oracle)", statement, count=1)
        if not named:
            parts.append(f"{name} is an oracle")
    verdict: Verdict = "holds" if 0 < agree == asked else "lacks evidence"
    if False in outcomes:
        verdict = "fails as designed" if claim.control else "fails"
    if outcomes and (short := _short_of(claim, seeds[0].config, asked, False in outcomes)):
        verdict, parts = "too short to judge", [f"it needs {short}", *parts]
    return Judgement(statement, verdict, "; ".join(parts), claim.published)


def _short_of(claim: Claim, config: Mapping[str, Any], seeds: int, refuted: bool) -> str:
    """What a run lacks of the claim's budget. One seed is enough to refute it."""
    spent = flatten(config) | {"seeds": math.inf if refuted else seeds}
    lacking = {key: least for key, least in claim.budget.items() if spent.get(key, 0) < least}
    return " and ".join(f"{key}={least:,}" for key, least in lacking.items())


def unjudged(statement: str, error: Exception) -> Judgement:
    """What is said of a claim whose own code raised."""
    reason = f"could not be judged: its code raised {type(error).__name__}: {error}"
    return Judgement(statement, "lacks evidence", " ".join(reason.split())[:300])
