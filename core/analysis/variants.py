"""A variant is one config of one study, with its runs over all seeds and their results.

Where the views part a config's runs by group, name, source or code, each part is a variant.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from ..basics.dotted_keys import shortened, spell, spell_apart
from ..basics.errors import InputError, listing, unknown
from ..basics.hashing import digest
from ..basics.text import count
from ..basics.values import config_json, group_by
from ..contract.records import POSSIBLY_SEEN

Row: TypeAlias = dict[str, Any]

MEASURE = ("metric", "split", "condition", "axis", "level")
OF_RESULTS = ("method", *MEASURE)
OF_CONFIGS = ("study", "experiment", "dataset", "config")

_TASKS = ("dataset", "data", "env", "environment", "task", "game", "domain", "benchmark")
_LEFT_OUT = {
    "failed": "failed",
    "unfinished": "left out, since how the script ended is unknown",
    "missing": "not finished",
}


class Unseeded(int):
    """Stands for the seed of a run that has none. Each such run is a repeat of its own."""

    @classmethod
    def of(cls, run_id: str) -> Self:
        """A number that no seed and no other run has."""
        return cls(-int(run_id.replace("-", ""), 16))

    def __str__(self) -> str:
        return f"run {-self:032x}"[:12]


def seed_name(seed: int) -> str:
    """Such as 'seed 3', or 'run 1a2b3c4d' for a run that has none."""
    return str(seed) if isinstance(seed, Unseeded) else f"seed {seed}"


@dataclass(eq=False)
class Variant:
    """`keys` has the study, experiment, dataset, config (the start of its hash) and settings.

    `runs` are all that are not archived, each with the `methods` that it was seen to have measured.
    `results` are the rows of those that count, each with its method's budget. `basis` is the
    protocol, code and data, on which the same settings may differ.
    """

    keys: dict[str, Any]
    config: dict[str, Any]
    config_hash: str
    basis: tuple[str, str | None]
    synthetic: bool
    tracked: bool
    runs: list[Row] = field(default_factory=list)
    results: list[Row] = field(default_factory=list)
    training_keys: frozenset[str] | None = None
    """If it evaluates training runs, those of its keys that are their settings."""
    marks: dict[str, str | None] = field(default_factory=dict)
    """Those of its keys that tell it from other runs of the same config."""

    @property
    def address(self) -> str:
        """What tells it from every other variant of its study. It begins with its config's hash."""
        return self.config_hash[:12] + (f"-{digest(self.marks)[:6]}" if self.marks else "")

    @property
    def is_evaluation(self) -> bool:
        """Whether it evaluates training runs."""
        return self.training_keys is not None

    @property
    def task(self) -> dict[str, str]:
        """Its dataset, and those of a script's settings that say what it was run on."""
        own = filter(names_a_task, self.keys) if self.tracked else ["dataset"]
        return {key: spell(self.keys[key]) for key in own if self.keys.get(key) is not None}

    def seeds(self, state: str | None = None) -> list[int]:
        """Every seed that was asked for, or those in a state.

        That is 'counted', 'failed', 'unfinished' if its ending is unknown, or else 'missing'.
        """
        every = {run["seed"] for run in self.runs}
        counted = {run["seed"] for run in self.runs if run["counts"]}
        failed = {run["seed"] for run in self.runs if run["status"] in ("failed", "lost")} - counted
        unseen = {run["seed"] for run in self.runs if run["status"] == "unknown"} - counted - failed
        states = {"counted": counted, "failed": failed, "unfinished": unseen}
        states["missing"] = every - counted - failed - unseen
        return sorted(states[state] if state else every)

    def seeds_asked_of(self, method: str) -> set[int]:
        """The seeds that should have a result of this method.

        Scripts for different methods may share a config and use different seeds. A run was of
        another script if it finished, and measured only methods that never come with this one.
        """
        if not self.tracked:
            return set(self.seeds())
        together = [run["methods"] for run in self.runs if method in run["methods"]]
        # Any script may log a curve without naming a method.
        ours = {method}.union(*(methods - {""} for methods in together))
        standing = (r for r in self.runs if not (r["superseded"] and r["status"] == "succeeded"))
        return {r["seed"] for r in standing if r["methods"] <= {""} or r["methods"] & ours}

    def keeping(self, wanted: Callable[[Row], object]) -> Self:
        """The same variant with only some of its results."""
        return replace(self, results=list(filter(wanted, self.results)))


def differing(variants: Sequence[Variant]) -> list[str]:
    """Every key, bar the config's hash, on which two variants of one experiment disagree."""
    keys = [key for key in OF_CONFIGS[:3] if _kinds(variants, [key]) > 1]
    for alike in group_by(variants, lambda each: each.keys["experiment"]).values():
        trained = {key for each in alike for key in each.training_keys or ()}
        every = {key for each in alike for key in each.keys} - {*OF_CONFIGS, *keys}
        marks = {key for each in alike for key in each.marks}
        settings = sorted(every, key=lambda key: (key in marks, key not in trained, key))
        keys += [key for key in settings if _kinds(alike, [key]) > 1]
    return keys


def names_a_task(key: str) -> bool:
    """Whether a key, by its name, says what a method was run on and not how."""
    *within, name = re.sub(r"[._](id|name)$", "", key.lower()).split(".")
    return name in _TASKS and not any(re.search("train|model", each) for each in within)


def telling_apart(
    variants: Sequence[Variant], given: Sequence[str] = (), pooled: Sequence[str] = ()
) -> list[str]:
    """`given`, then the fewest keys that tell these variants apart, leaving `pooled` ones aside."""
    keys = list(given)
    for key in differing(variants):
        if key not in pooled and _kinds(variants, [*keys, key]) > _kinds(variants, keys):
            keys.append(key)
    # The same settings may still have run on other data or code.
    if _kinds(variants, [*keys, *pooled, "config"]) > _kinds(variants, [*keys, *pooled]):
        keys.append("config")
    return keys


def names(
    variants: Sequence[Variant], keys: Sequence[str] | None = None, *, short: bool = False
) -> dict[Variant, str]:
    """Each variant as 'lr=0.1, width=8': by these keys, or by the fewest that tell them apart.

    With `short`, long values are cut down to the part that differs.
    """
    parts: dict[Variant, list[str]] = {each: [] for each in variants}
    for key in telling_apart(variants) if keys is None else keys:
        texts = spell_apart([each.keys.get(key) for each in variants])
        for each, text in zip(variants, shortened(texts) if short else texts, strict=True):
            if key in each.keys:
                parts[each].append(f"{key}={text or config_json(each.keys[key])}")
    return {each: ", ".join(texts) for each, texts in parts.items()}


def caveats(variants: Sequence[Variant]) -> list[str]:
    """Sentences on seeds that have no result, were replaced, ended oddly or ran different code."""
    sentences = []
    for each, name in names(variants).items():
        found = [
            f"{count(len(seeds), 'seed')} {words} ({listing(seeds)})"
            for state, words in _LEFT_OUT.items()
            if (seeds := each.seeds(state))
        ]
        found += _histories(each.runs)
        if any(map(is_possibly_seen, each.results)):
            found.append(
                f"its model was scored on data{POSSIBLY_SEEN[1:]}, and is never counted as best; "
                "give the dataset its splits, and evaluate it again"
            )
        for column, kind in (("git_commit", "git commits"), ("code", "versions of the experiment")):
            by_value: dict[str, list[int]] = {}
            for run in each.runs:
                if run["counts"]:
                    by_value.setdefault((run[column] or "unknown")[:8], []).append(run["seed"])
            # A script's file is also edited just to change its seed.
            if len(by_value) > 1 and not (
                column == "code" and (each.tracked or each.is_evaluation)
            ):
                where = "; ".join(f"{v}: {listing(sorted(seeds))}" for v, seeds in by_value.items())
                found.append(f"its seeds come from {len(by_value)} {kind} ({where})")
        if found:
            sentences.append(f"{name or each.keys['study']}: {', '.join(found)}.")
    return sentences


def is_possibly_seen(row: Row) -> bool:
    """Whether a result is on data that its model may have been trained on."""
    return bool(row["population"].endswith(POSSIBLY_SEEN))


def _histories(runs: Sequence[Row]) -> list[str]:
    """Phrases on the runs whose results were replaced, or count although they did not succeed."""
    seeds: dict[str, list[int]] = {}
    for run in runs:
        if run["n_replaced"]:
            words = "replaced by a rerun with the same config and seed"
        elif run["counts"] and run["status"] != "succeeded":
            words = f"counted as before being resumed, and now {run['status']}"
        else:
            continue
        seeds.setdefault(words, []).append(run["seed"])
    return [
        f"the results of {count(len(each), 'run')} {words} (seed {listing(sorted(set(each)))})"
        for words, each in seeds.items()
    ]


def directions(rows: Iterable[Row], key: str) -> dict[str, str]:
    """The direction that results record, for each value of `key`. It is empty if they disagree."""
    recorded: dict[str, set[str]] = {}
    for row in rows:
        recorded.setdefault(row[key], set()).update({row["better"]} - {""})
    return {name: each.pop() if len(each) == 1 else "" for name, each in recorded.items()}


def directed(variants: Sequence[Variant], said: str | Mapping[str, str] | None) -> list[Variant]:
    """The variants with one direction for each metric: what `said` gives, else what runs recorded.

    A curve has one direction, whichever end or extreme of it is shown. Runs that disagree leave
    it unknown. `said` is one direction for all, or a direction for each metric or curve by name.
    """
    found = directions((row for each in variants for row in each.results), "quantity")
    quantities = {row["metric"]: row["quantity"] for each in variants for row in each.results}
    for name, better in (
        dict.fromkeys(found, said) if isinstance(said, str) else said or {}
    ).items():
        if name not in found and name not in quantities:
            raise InputError(unknown("metric", name, found))
        found[quantities.get(name, name)] = better
    return [
        replace(each, results=[row | {"better": found[row["quantity"]]} for row in each.results])
        for each in variants
    ]


def with_unfinished(variants: Sequence[Variant], states: list[str]) -> tuple[list[Variant], int]:
    """The variants as if each seed's latest run in these states counted, and how many do so."""
    found, added = [], 0
    for each in variants:
        counted = set(each.seeds("counted"))
        latest = {run["seed"]: run["id"] for run in each.runs if run["status"] in states}
        extra = {run for seed, run in latest.items() if seed not in counted}
        runs = [run | {"counts": True} if run["id"] in extra else run for run in each.runs]
        found.append(replace(each, runs=runs))
        added += len(extra)
    return found, added


def with_curves_named(variant: Variant, budgets: Mapping[str, Sequence[Row]]) -> Variant:
    """A script's curves that name no method, as those of its only method, with that one's budget.

    `budgets` has each run's, by its id. A run that names no method yet has its variant's only one.
    """
    named = {run["run_id"]: set(run["methods"]) for run in variant.runs}
    for run, methods in named.items():
        methods.update(each["method"] for each in budgets.get(run, ()))
        methods.discard("")
    every = set[str]().union(*named.values())
    taken = {(row["run_id"], row["method"], row["metric"]) for row in variant.results}

    def named_row(row: Row) -> Row:
        if row["method"] or "score" not in row or len(own := named[row["run_id"]] or every) != 1:
            return row
        if (row["run_id"], method := min(own), row["metric"]) in taken:
            return row
        spent = [each for each in budgets.get(row["run_id"], ()) if each["method"] == method]
        return row | (spent[0] if spent else {"method": method})

    # Where results have no name either, the curves go with those.
    if any(not row["method"] and "score" not in row for row in variant.results):
        return variant
    return replace(variant, results=list(map(named_row, variant.results)))


def _kinds(variants: Iterable[Variant], keys: Sequence[str]) -> int:
    """How many different combinations of these keys there are. 1, 1.0 and "1" all differ."""
    return len({repr([each.keys.get(key) for key in keys]) for each in variants})
