"""Falsifiable statements, judged from the stored results of one config over its seeds."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..basics.text import count
from .records import Result

Verdict: TypeAlias = Literal["holds", "fails", "lacks evidence"]


class NotMeasuredError(Exception):
    """The run has no such result, or has none that is a number."""


class Evidence:
    """One run's config and results."""

    def __init__(self, config: Mapping[str, Any], results: Iterable[Result]) -> None:
        self.config = config
        self.runs_with: Callable[[Mapping[str, Any]], Sequence[Evidence]] = lambda wanted: (
            [self] if wanted == config else []
        )
        self._values = {result.key: result.value for result in results}

    def where(self, **settings: Any) -> "Evidence":
        """The run of the same study and seed whose config differs in just these settings."""
        found = self.runs_with({**self.config, **settings})
        if len(found) != 1:
            wanted = ", ".join(f"{key}={value}" for key, value in settings.items())
            raise NotMeasuredError(
                f"the study has {'several runs' if found else 'no run'} with {wanted}"
            )
        return found[0]

    def value(self, method: str, metric: str, condition: str = "", split: str = "test") -> float:
        """A result. Raises NotMeasuredError, which leaves the claim without evidence."""
        value = self._values.get((method, metric, split, condition, "", None, None))
        if value is None or math.isnan(value):
            state = "was not measured" if value is None else "is NaN"
            raise NotMeasuredError(f"{metric} of {method} {state}")
        return value


@dataclass(frozen=True)
class Finding:
    """What one seed shows: True, False or None for undecided, and the figures behind it."""

    holds: bool | None
    figures: Mapping[str, float]


@dataclass(frozen=True)
class Claim:
    """A statement that must be true in every seed. `published` is a source's figure, as text."""

    statement: str
    test: Callable[[Evidence], Finding]
    published: str = ""


@dataclass(frozen=True)
class Judgement:
    """A claim's verdict, and its reason in words."""

    claim: Claim
    verdict: Verdict
    evidence: str


def judge(claim: Claim, seeds: Sequence[Evidence], unfinished: int = 0) -> Judgement:
    """One seed against the claim refutes it; it holds only when every seed asked for agrees."""
    findings, gaps = [], []
    for seed in seeds:
        try:
            findings.append(claim.test(seed))
        except NotMeasuredError as gap:
            gaps.append(str(gap))
    agree = sum(bool(finding.holds) for finding in findings)
    against = sum(finding.holds is not None and not finding.holds for finding in findings)
    asked = len(seeds) + unfinished

    parts = [f"{agree} of {count(asked, 'seed')}"] if findings else []
    if undecided := len(findings) - agree - against:
        parts.append(f"{undecided} undecided")
    if unfinished:
        parts.append(f"{unfinished} without results")
    parts += dict.fromkeys(gaps)
    for name in findings[0].figures if findings else ():
        values = [finding.figures[name] for finding in findings]
        low, high = f"{min(values):.3g}", f"{max(values):.3g}"
        parts.append(f"{name} {low}" if low == high else f"{name} {low} to {high}")

    verdict: Verdict = "fails" if against else "holds" if 0 < agree == asked else "lacks evidence"
    return Judgement(claim, verdict, "; ".join(parts))
