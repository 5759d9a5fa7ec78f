"""What the Compare page was asked to compare, read from the database."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.evaluations import is_of_model, main_headline, model_name, model_names
from ...core.analysis.seed_settings import merge_repeats
from ...core.analysis.summary import Sample, samples
from ...core.analysis.variants import Row, Variant, differing, names, names_a_task
from ...core.experiments import registry
from ...core.harness.config import DATA
from ...db.read import lookup, study_results
from ..drawing.style import is_reference
from .curve_panel import is_bookkeeping

MOST_CONFIGS = 100


class Subjects:
    """The configs of some runs, each over all its seeds; or, if they share one, the runs singly."""

    def __init__(self, connection: Connection, picked: Sequence[Row], *, whole: bool) -> None:
        of = itemgetter("study", "config_hash", "variant")
        places = list(dict.fromkeys(map(of, picked)))
        studies, hashes, _ = (set(each) for each in zip(*places[:MOST_CONFIGS], strict=True))
        loaded = study_results.variants(connection, list(studies), hashes)
        by_place = {of(each.runs[0]): each for each in loaded}
        found = [by_place[place] for place in places[:MOST_CONFIGS] if place in by_place]
        self.picked, self.cut = picked, len(places) > MOST_CONFIGS
        self.singly = len(places) == 1 and len(picked) > 1 and not whole
        if self.singly:
            found = [
                replace(each, keys=each.keys | {"run": run["run_id"][:8]}, runs=[run])
                for each in found
                for wanted in picked
                for run in each.runs
                if run["id"] == wanted["id"]
            ]
        merged = merge_repeats(study_results.with_every_result(connection, found), kept=["run"])
        self.variants, self.notes = merged.variants, merged.notes
        self.names = names(self.variants, short=True)

    def sides(self, measure: str) -> dict[str, tuple[str, Sample]]:
        """Each sample of a measure with its name, by its key in the address.

        The users' models come first, and oracles last.
        """
        kept = {measured(each, measure): name for each, name in self.names.items()}
        holders = [each for each in kept if each.results]
        models = model_names(holders) if len(holders) > 1 and all(map(model_name, holders)) else {}
        found = {}
        for sample in sorted(
            samples(holders), key=lambda s: (s.oracle, is_reference(s["method"]), not _is_own(s))
        ):
            key = [sample[part] for part in ("study", "config", "run", "method")]
            parts = [kept[sample.variant], labels.method(sample.rows[0])]
            if models:
                parts = [_by_model(sample, models[sample.variant])]
            name = " · ".join(filter(None, [*parts, sample.ground])) or sample["study"]
            found["/".join(map(str, filter(None, [*key, sample.ground])))] = (name, sample)
        return found

    def runs(self, connection: Connection) -> tuple[list[Row], dict[str, str]]:
        """The runs whose curves to draw, and the series that each belongs to, by its id."""
        series = {row["run_id"]: name for each, name in self.names.items() for row in each.results}
        for run in self.picked:
            series.setdefault(run["run_id"], f"run {run['run_id'][:8]} ({labels.state(run)})")
        return lookup.list_runs(connection, lookup.ids_of(connection, list(series))), series


def _is_own(sample: Sample) -> bool:
    return is_of_model(sample.variant, sample["method"])


def role(sample: Sample) -> tuple[bool, str]:
    """What a method is in its test. The users' models have one role, whatever their names."""
    own = _is_own(sample)
    return own, sample["method"].removeprefix((own and model_name(sample.variant)) or "")


def _by_model(sample: Sample, model: str) -> str:
    """Such as 'gru/linear (lr=0.1)', or for a baseline 'no-change (beside gru)'."""
    method = labels.method(sample.rows[0])
    if _is_own(sample):
        return method + model.removeprefix(model_name(sample.variant) or "")
    return f"{method} (beside {model})"


def nearest(a: Sample, others: Mapping[str, Sample]) -> list[str]:
    """The keys of the others, those that make the best comparison with `a` first.

    The best is on the same task, is no oracle, is a user's model if `a` is, and differs in just
    one thing.
    """

    def distance(key: str) -> tuple[bool, bool, bool, int]:
        b = others[key]
        keys = differing([a.variant, b.variant])
        tasks = [each for each in keys if names_a_task(each)]
        apart = len(keys) + (a["method"] != b["method"])
        return bool(tasks) or a.ground != b.ground, b.oracle, _is_own(a) > _is_own(b), apart

    return sorted(others, key=distance)


def measures(variants: Sequence[Variant]) -> list[str]:
    """Those that most configs have come first, then a report card's, then the most telling.

    The data's own come last.
    """
    order = {name: place for place, name in enumerate(metrics(variants))}
    ranks, holders = dict[str, object](), Counter[str]()
    carded: dict[str, int] = {}
    for variant in variants:
        own = {labels.measure(row): row for row in variant.results}
        if headline := main_headline(variant):
            carded.setdefault(labels.measure(vars(headline)), len(carded))
        holders.update(own.keys())
        ranks |= {m: (order[r["metric"]], r["axis"], r["split"] != "test") for m, r in own.items()}
    scored = {labels.measure(r) for each in variants for r in each.results if r["method"] != DATA}
    return sorted(
        ranks, key=lambda m: (m not in scored, -holders[m], carded.get(m, len(carded)), ranks[m], m)
    )


def axis(measure: str, found: Sequence[Sample]) -> str:
    """The title of the axis of values: the measure, its meaning and its denominator."""
    first = found[0]
    meaning = registry.meanings(first["experiment"], first.variant.config).get(first["metric"])
    divided = " or ".join(sorted({row["denominator"] for s in found for row in s.rows} - {""}))
    title = f"{measure}: {meaning}" if meaning else measure
    return f"{title}\n÷ {divided}" if divided else title


def measured(variant: Variant, measure: str) -> Variant:
    """A variant with its rows of one measure alone."""
    return variant.keeping(lambda row: labels.measure(row) == measure)


def metrics(variants: Sequence[Variant]) -> list[str]:
    """The most telling first: results before curves, those with a direction, on most methods."""
    methods: dict[str, set[str]] = {}
    kinds = {}
    for row in (row for each in variants for row in each.results):
        methods.setdefault(row["metric"], set()).add(row["method"])
        curve = "last_step" in row
        kinds[row["metric"]] = (
            curve,
            is_bookkeeping(row["quantity"]) if curve else not row["better"],
        )
    return sorted(methods, key=lambda name: (kinds[name], -len(methods[name]), len(name), name))
