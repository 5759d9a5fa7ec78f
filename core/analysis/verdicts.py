"""A variant at a glance: its headline results over seeds, and the verdicts on its claims."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from ..basics.dotted_keys import flatten
from ..basics.errors import InputError
from ..basics.values import config_json, group_by
from ..contract.claims import Claim, Evidence, Judgement, Place, judge, made, unjudged
from ..contract.experiment import Experiment
from ..contract.plots import Plot, usual_plots
from ..contract.records import Result, Unmeasured
from ..datasets.splits import TEST
from ..experiments import registry
from ..settings.config import validate
from ..worlds.shifts import PREFIX
from . import labels
from .summary import Sample, samples
from .variants import Row, Variant, differing, names, telling_apart

Peers = Callable[[Variant, Mapping[str, Any]], Sequence[Variant]]
"""Finds the variants of the same study and basis that have a given config, with their results."""
Units = Callable[[Variant, Place], Sequence[Row]]
"""Loads a variant's unit results of one measure, which are too many to load unless asked for."""

OUTDATED = Judgement(
    "The experiment's claims",
    "lacks evidence",
    "another version of the experiment made these runs; run it again to have them judged",
)


@dataclass(frozen=True)
class Review:
    """`label` says what sets the variant apart from the study's others."""

    variant: Variant
    label: str
    headlines: list[Sample]
    judgements: list[Judgement]
    declared: Sequence[Plot] = ()
    """What its experiment says to draw."""
    unmeasured: Sequence[Unmeasured] = ()
    outdated: bool = False
    """Whether another version of its experiment ran it."""

    @property
    def findings(self) -> list[Judgement]:
        """Every claim but the controls that fail as designed."""
        return [each for each in self.judgements if each not in self.controls]

    @property
    def controls(self) -> list[Judgement]:
        """The claims that were meant to fail, and do."""
        return [each for each in self.judgements if each.verdict == "fails as designed"]

    @property
    def plots(self) -> Sequence[Plot]:
        """Those that its experiment declares. Where they may not fit, one for each other metric."""
        fit = self.declared and not self.outdated
        return [*self.declared, *(() if fit else usual_plots(self.variant.results, self.declared))]


def full_names(variants: Sequence[Variant]) -> dict[str, str]:
    """By address, every key on which each of a study's variants differs from its experiment's."""
    found: dict[Variant, str] = {}
    for alike in group_by(variants, lambda each: each.keys["experiment"]).values():
        found |= names(alike, telling_apart(alike, differing(alike)))
    return {each.address: name for each, name in found.items()}


def review(
    variants: Sequence[Variant], study: Sequence[Variant], peers: Peers, units: Units
) -> list[Review]:
    """Judge the claims of some of a study's variants, from the rows that `v_results` gives."""
    named = full_names(study)
    return [_review(each, named[each.address], peers, units) for each in variants]


def _review(variant: Variant, label: str, peers: Peers, units: Units) -> Review:
    place = ("method", "metric", "condition", "split", "axis", "level")
    stored = group_by(samples([variant]), lambda sample: tuple(sample[key] for key in place))
    wanted, judgements = sorted(key for key in stored if not key[place.index("axis")]), []
    plots: Sequence[Plot] = ()
    outdated = False
    try:
        experiment = registry.load(variant.keys["experiment"], variant.config)
        plots = () if callable(experiment.plots) else experiment.plots
        if outdated := (config := _todays_config(experiment, variant)) is None:
            judgements = [OUTDATED] if experiment.claims else []
        else:
            judgements = _on_each_split(variant, experiment.claims_for(config), peers, units)
            if chosen := experiment.headlines:
                wanted = [tuple(vars(each)[key] for key in place) for each in chosen(config)]
            plots = list(experiment.plots_for(config))
    except InputError:  # a script, or an experiment that is not installed here
        pass
    except Exception as error:  # a plugin's own code, which must not take the whole page with it
        judgements.append(unjudged("The experiment's claims and headlines", error))
    further = scored_splits(variant)[1:]
    wanted += [
        (*key[:3], split, *key[4:]) for split in further for key in wanted if key[3] == "test"
    ]
    headlines = [sample for key in dict.fromkeys(wanted) for sample in stored.get(key, ())]
    plots = [plot.with_settings(flatten(variant.config)) for plot in plots]
    return Review(variant, label, headlines, judgements, plots, outdated=outdated)


def _todays_config(experiment: Experiment[Any], variant: Variant) -> Any:
    """None if a version with other settings ran it, whose metrics may mean other things."""
    with suppress(InputError):
        return validate(experiment.config, variant.config)
    return None


def claim_rows(reviews: Sequence[Review]) -> tuple[list[str], list[list[Any]]]:
    """Every claim of some variants, with any published figure beside the evidence."""
    rows = [
        [
            *(each.variant.keys["experiment"], each.label, labels.data_of([each.variant])),
            *(judged.statement, judged.verdict, judged.evidence, judged.published),
        ]
        for each in reviews
        for judged in [*each.findings, *each.controls]
    ]
    return ["experiment", "config", "dataset", "claim", "verdict", "evidence", "published"], rows


def scored_splits(variant: Variant) -> list[str]:
    """'test', and then its data's further test splits or its shifts, even one with no result."""
    shifts = None if variant.tracked else variant.config.get("shifts")
    found = {PREFIX + name for name in shifts} if isinstance(shifts, dict) else set()
    found |= {row["split"] for row in variant.results if row["split"].startswith(TEST)}
    return [TEST, *sorted(found - {TEST})]


def on_split(words: str, split: str) -> str:
    """A claim or a test, with the name of its split unless that is 'test'."""
    return words if split == TEST else f"{words} on {split}"


def _on_each_split(
    variant: Variant, claims: Sequence[Claim], peers: Peers, units: Units
) -> list[Judgement]:
    """Each claim on 'test', and straight after that on each further split."""
    claims = made(claims, list(_evidence(variant, TEST).values()))
    every = (_judged(variant, claims, peers, units, split) for split in scored_splits(variant))
    return [each for alike in zip(*every, strict=True) for each in alike]


def _judged(
    variant: Variant, claims: Sequence[Claim], peers: Peers, units: Units, split: str
) -> list[Judgement]:
    known = {config_json(variant.config): [own := _evidence(variant, split)]}

    def runs_with(seed: int, config: Mapping[str, Any]) -> list[Evidence]:
        if (key := config_json(config)) not in known:
            known[key] = [_evidence(each, split) for each in peers(variant, config)]
        return [by_seed[seed] for by_seed in known[key] if seed in by_seed]

    of_every_seed = cache(partial(units, variant))

    def units_at(seed: int, place: Place) -> list[Result]:
        place = (*place[:2], split, *place[3:]) if place[2] == TEST else place
        return [Result.of_row(row) for row in of_every_seed(place) if row["seed"] == seed]

    for seed, evidence in own.items():
        evidence.runs_with, evidence.units_at = partial(runs_with, seed), partial(units_at, seed)
    oracles = {row["method"] for row in variant.results if row["oracle"]}
    unfinished = len(variant.seeds()) - len(own)
    found = (judge(claim, list(own.values()), unfinished, oracles) for claim in claims)
    return [replace(e, statement=on_split(e.statement, split), split=split) for e in found]


def _evidence(variant: Variant, split: str) -> dict[int, Evidence]:
    """By seed. A claim asks for 'test', and gets the results of `split` under that name."""
    rows = variant.results
    if split != TEST:
        kept = (row for row in rows if row["split"] != TEST)
        rows = [row | {"split": TEST} if row["split"] == split else row for row in kept]
    by_seed = group_by(rows, lambda row: row["seed"])
    seeds = sorted({row["seed"] for row in variant.results})
    return {seed: Evidence.of_rows(variant.config, by_seed.get(seed, ())) for seed in seeds}
