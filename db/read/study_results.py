"""Load variants and their results: the rows behind every table, comparison, claim and page."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection, column, exists, select

from ...core.analysis.curves import reading
from ...core.analysis.summary import GROUNDS
from ...core.analysis.variants import (
    OF_CONFIGS,
    OF_RESULTS,
    Row,
    Unseeded,
    Variant,
    with_curves_named,
)
from ...core.basics.dotted_keys import flatten, without
from ...core.basics.errors import InputError, unknown
from ...core.basics.values import beside_training, config_json, group_by, shared_settings
from ...core.contract import score_names
from ...core.settings.provenance import EXPERIMENT_CODE
from .. import schema, studies
from ..schema import LAST_STEP, MARKS, SCRIPTED, counts, run_variants, runs, v_runs
from ..which_runs import among
from . import lookup, search

# What `with_results` asks, as a report's manifest gives it.
QUERY = """SELECT r.*, b.reads, b.supervision, b.train_units, b.updates, b.parameters,
       b.enforced
FROM v_results r LEFT JOIN v_budgets b ON b.run_id = r.run_id AND b.method = r.method
WHERE r.study IN :studies"""
# A setting with one of these names is known as config.NAME.
_RESERVED = (*OF_RESULTS, *OF_CONFIGS, "seed")

_HASH_DIGITS = 8
_MOST_HASHES_LISTED = 1000
_OF_RUNS = (
    *("id", "run_id", "study", "experiment", "seed", "config", "config_hash", "dataset"),
    *("dataset_fingerprint", "synthetic", "requires", "tracked", "git_commit", "versions"),
    *("error", "ignored", "created_at", "evaluates", "training"),
)
_OF_CURVE_ENDS = ("run_id", "study", "config_hash", "experiment", "dataset", "synthetic")
_BUDGET = (
    *("reads", "supervision", "train_units", "updates", "parameters", "enforced", "samples"),
    *("readout_supervision", "readout_parameters", "readout_reduction", "results_hash"),
    *("planner", "candidates", "rounds", "model_calls"),
)


def variants(
    connection: Connection, chosen: Sequence[str], hashes: Collection[str] | None = None
) -> list[Variant]:
    """The configs of these studies in the order that they were queued, with no results yet."""
    for study in chosen:
        studies.check(connection, study)
    standing = v_runs.c["status", "finished", "archived", "superseded", "n_replaced"]
    query = select(*runs.c[_OF_RUNS], *standing, *run_variants.c[(*MARKS, "variant")])
    query = query.join_from(runs, v_runs, v_runs.c.run_id == runs.c.run_id)
    query = query.join(run_variants, run_variants.c.id == runs.c.id)
    query = query.where(runs.c.study.in_(chosen), ~runs.c.archived).order_by(runs.c.id)
    if hashes is not None and len(hashes) <= _MOST_HASHES_LISTED:
        query = query.where(runs.c.config_hash.in_(hashes))
    found: dict[tuple[str, str, str], Variant] = {}
    for run in lookup.rows(connection, query):
        if hashes is None or run["config_hash"] in hashes:
            if (place := (run["study"], run["config_hash"], run["variant"])) not in found:
                found[place] = _variant(run)
            run["seed"] = Unseeded.of(run["run_id"]) if run["seed"] is None else run["seed"]
            found[place].runs.append(run | {"methods": set(), "counts": counts(run)})
    return list(found.values())


def latest(connection: Connection, study: str, size: int, also: str = "") -> list[Variant]:
    """The variants of a study's latest `size` runs, and those of the address `also`."""
    recent = select(runs.c.config_hash).filter_by(study=study, binned_at=None)
    hashes = set(connection.scalars(recent.order_by(runs.c.id.desc()).limit(size)))
    if (also := also.partition("-")[0]).isalnum():
        starting = select(runs.c.config_hash).where(search.starts(runs.c.config_hash, also))
        hashes.update(connection.scalars(starting.limit(1)))
    return variants(connection, [study], hashes)


def with_results(
    connection: Connection, found: Sequence[Variant], *, units: bool = False, **match: Any
) -> list[Variant]:
    """These variants with their rows of `v_results`, or `v_unit_results`, that `match`."""
    view = schema.v_unit_results if units else schema.v_results
    spent = schema.v_budgets.c
    own = (each for each in view.c if each.name != "variant")  # it is known from the run
    query = select(*own, *(spent[name] for name in _BUDGET)).outerjoin_from(
        view, schema.v_budgets, (spent.run_id == view.c.run_id) & (spent.method == view.c.method)
    )
    query = query.where(view.c.study.in_({each.keys["study"] for each in found}))
    query = query.where(*(view.c[key] == value for key, value in match.items()))
    if len(found) <= _MOST_HASHES_LISTED:
        hashes = {run["config_hash"] for each in found for run in each.runs}
        query = query.where(view.c.config_hash.in_(hashes))
    return _adding([replace(each, results=[]) for each in found], lookup.rows(connection, query))


def with_curve_ends(connection: Connection, found: Sequence[Variant]) -> list[Variant]:
    """These variants, with the last, least and greatest value of each curve as further results."""
    counted = {run["id"]: run for each in found for run in each.runs if run["counts"]}
    summaries = connection.execute(select(runs.c.id, runs.c.summary).where(among(counted)))
    scores = {run: json.loads(summary) for run, summary in summaries}
    blank: Row = dict.fromkeys(["split", "condition", "axis", "population", "denominator"], "")
    # A curve has the direction of a result of the same name.
    better = {(r["run_id"], r["metric"]): r["better"] for each in found for r in each.results}
    rows = []
    more = (LAST_STEP.label("last_step"), *map(column, _BUDGET))
    hidden = replaced_curves(connection, list(counted.values()))
    for curve in lookup.curves(connection, counted, *more):
        run, name = counted[curve["run"]], curve["name"]
        if curve["id"] in hidden:
            continue
        about = {key: run[key] for key in _OF_CURVE_ENDS}
        about |= curve | blank
        about |= {"quantity": name, "level": None, "n": None}
        about["better"] = better.get((run["run_id"], name), "")
        for kind in score_names.OF_CURVES:
            score = score_names.of_curve(kind, name, curve["method"])
            value = scores[run["id"]][score]
            rows.append(about | {"metric": f"{kind}({name})", "score": score, "value": value})
    return _adding(found, rows)


def replaced_curves(connection: Connection, of_runs: Sequence[Row]) -> set[int]:
    """The ids of the curves that a rerun has replaced, in runs that still count for the rest."""
    partly = [run["id"] for run in of_runs if run["counts"] and run["n_replaced"]]
    replaced = schema.replaced_curves.c
    return set(connection.scalars(select(replaced.curve).where(among(partly, replaced.run))))


def with_readings(
    connection: Connection, found: Sequence[Variant], metrics: Collection[str]
) -> list[Variant]:
    """These variants, with each of `metrics` that reads a curve at a step or over a window."""
    results = [row for each in found for row in each.results]
    ends = [row for row in results if "score" in row and row["metric"].startswith("last(")]
    rows: list[Row] = []
    for asked in filter(None, map(reading, set(metrics) - {row["metric"] for row in results})):
        if not (own := [row for row in ends if row["quantity"] == asked.curve]):
            raise InputError(unknown("curve", asked.curve, sorted({r["quantity"] for r in ends})))
        about: Row = {"metric": asked.metric, "at_step" if asked.kind == "at" else "window": True}
        # Curves that are read at the same steps are alike in length, however far they went on.
        about |= {} if asked.end is None else {"last_step": int(asked.end)}
        before = len(rows)
        for row in own:
            if (value := asked.of(*lookup.points(connection, row["id"]))) is not None:
                rows.append({k: row[k] for k in row if k != "score"} | about | {"value": value})
        if len(rows) == before:
            first = min(int(lookup.points(connection, row["id"])[0][0]) for row in own)
            raise InputError(
                f"No run has the points for {asked.metric}; the curve's steps go from {first:,} "
                f"to {max(row['last_step'] for row in own):,}."
            )
    return _adding(found, rows) if rows else list(found)


def with_unit_means(connection: Connection, found: Sequence[Variant]) -> list[Variant]:
    """These variants, with mean(METRIC) for each measure that a run stored only for its units."""
    # Built-in experiments always store the overall value, and have very many units.
    theirs = [each for each in found if each.tracked or any(map(_is_of_plugin, each.runs))]
    each, whole = schema.unit_results.c, schema.results.c
    overall = exists().where(*(whole[key] == each[key] for key in ("run", *OF_RESULTS)))
    ids = [run["id"] for variant in theirs for run in variant.runs]
    lone = select(each.metric).distinct().where(among(ids, each.run), ~overall)
    stored = {_key(row) for variant in theirs for row in variant.results}
    rows = [
        row | {"metric": f"mean({metric})", "n_units": len(row["units"])}
        for metric in connection.scalars(lone).all()
        for variant in with_units(connection, theirs, metric)
        for row in variant.results
        if _key(row) not in stored
    ]
    return _adding(found, [row for row in rows if _key(row) not in stored])


def with_units(
    connection: Connection, found: Sequence[Variant], metric: str, **match: Any
) -> list[Variant]:
    """These variants with only a row for each run's measure: the mean of its `units`."""
    loaded = with_results(connection, found, units=True, metric=metric, **match)
    every = (row for variant in loaded for row in variant.results)
    by_measure = group_by(every, lambda row: (*_key(row), *(row[key] for key in GROUNDS)))
    with np.errstate(all="ignore"):
        rows = [
            units[0]
            | {"unit": None, "units": units, "value": float(np.mean([u["value"] for u in units]))}
            for units in by_measure.values()
        ]
    return _adding([replace(each, results=[]) for each in found], rows)


def with_every_result(
    connection: Connection, found: Sequence[Variant], metrics: Collection[str] = ()
) -> list[Variant]:
    """These variants with their stored results, and those that follow from curves and units.

    A curve is read at a step or over a window only where `metrics` ask for that.
    """
    found = with_curve_ends(connection, with_results(connection, found))
    found = _with_curves_named(connection, found)
    return with_readings(connection, with_unit_means(connection, found), metrics)


def peers(
    connection: Connection, variant: Variant, config: Mapping[str, Any], free: Collection[str] = ()
) -> list[Variant]:
    """The variants of the same study and basis that have this config, but for the `free` keys."""

    def fixed(settings: Mapping[str, Any]) -> object:
        return json.loads(config_json({k: v for k, v in settings.items() if k not in free}))

    alike = (v for v in variants(connection, [variant.keys["study"]]) if v.basis == variant.basis)
    return with_results(connection, [v for v in alike if fixed(v.config) == fixed(config)])


def _with_curves_named(connection: Connection, found: Sequence[Variant]) -> list[Variant]:
    unnamed = {
        row["run"] for v in found for row in v.results if "score" in row and not row["method"]
    }
    spent = schema.budgets
    query = select(runs.c.run_id, *spent.c[("method", "oracle", *_BUDGET)])
    query = query.join_from(spent, runs).where(among(unnamed, spent.c.run))
    budgets = group_by(lookup.rows(connection, query), lambda row: row["run_id"])
    return [with_curves_named(each, budgets) if each.tracked else each for each in found]


def _variant(run: Row) -> Variant:
    config = json.loads(run["config"])
    if scripted := run["experiment"] in SCRIPTED:
        ignored = set(json.loads(run["ignored"] or "[]"))
        shared = shared_settings(config, run["seed"], ignored)
        config = shared if run["tracked"] else without(config, ignored)
    keys = {key: run[key] for key in OF_CONFIGS} | {"config": run["config_hash"][:_HASH_DIGITS]}
    training, requires = json.loads(run["training"] or "{}"), run["requires"]
    for key, value in beside_training(config, training.get("settings", {})).items():
        if key not in OF_CONFIGS or value != keys[key]:
            keys[score_names.SETTING + key if key in _RESERVED else key] = value
    if training:  # each seed has a checkpoint of its own
        requires = config_json(json.loads(requires) | {"checkpoint": None})
    basis = (requires, run["dataset_fingerprint"])
    variant = Variant(keys, config, run["config_hash"], basis, run["synthetic"], scripted)
    if training:
        variant.training_keys = frozenset(keys.keys() - {*flatten(config), *OF_CONFIGS})
    for mark in MARKS:
        if f", {mark}={run[mark]}, " in f", {run['variant']}, ":
            variant.marks[f"run.{mark}" if mark in keys else mark] = run[mark] or None
    keys |= variant.marks
    return variant


def _is_of_plugin(run: Row) -> bool:
    return EXPERIMENT_CODE in json.loads(run["versions"] or "{}")


def _key(row: Row) -> tuple[Any, ...]:
    return (row["run_id"], *(row[key] for key in OF_RESULTS))


def _adding(found: Sequence[Variant], rows: list[Row]) -> list[Variant]:
    """Hand each row to the variant that has its run, in a fixed order."""
    found = [replace(each, results=list(each.results)) for each in found]
    owners = {run["run_id"]: (each, run) for each in found for run in each.runs}
    for row in rows:
        if row["run_id"] in owners:
            variant, run = owners[row["run_id"]]
            data = f"{run['dataset'] or ''} {(run['dataset_fingerprint'] or '')[:8]}".strip()
            row |= {"seed": run["seed"], "data": data or None}
            row.setdefault("quantity", row["metric"])
            run["methods"].add(row["method"])
            variant.results.append(row)
    for each in found:
        each.results.sort(key=lambda row: (*_key(row)[1:-1], row["level"] or 0, row["seed"]))
    return found
