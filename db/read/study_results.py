"""Read the rows behind tables and comparisons, through the public views."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Boolean, Connection, bindparam, column, select, table, text

from ...core.analysis import compare as comparing
from ...core.analysis.variants import (
    OF_CONFIGS,
    OF_RESULTS,
    Filters,
    Group,
    narrow,
    parse_filters,
    repeat,
)
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError, listing, unknown
from ..queue import lifecycle
from ..schema import budgets, runs
from ..schema import curves as curve_table
from ..studies import check as check_study
from ..studies import names as study_names
from ..write import scores
from ..write.curves import LAST_STEP
from . import labels, lookup
from .search import starts

QUERY = """SELECT r.*, b.reads, b.supervision, b.train_units, b.updates, b.parameters,
       b.enforced
FROM {view} r LEFT JOIN v_budgets b ON b.run_id = r.run_id AND b.method = r.method
WHERE r.study IN :studies"""

CONFIG_DIGITS = 8

_STATES = ("missing", "failed", "succeeded")


def load(
    connection: Connection,
    studies: Sequence[str],
    view: str = "v_results",
    *,
    curves: bool = False,
    configs: Sequence[str] = (),
) -> list[Group]:
    """Every config of these studies, whether or not any of its runs has succeeded.

    `configs` are whole hashes, to read no others. With `curves`, the ends and extremes of curves
    count as results; without, only their last values do, and only where there is nothing else.
    """
    for study in studies:
        check_study(connection, study)
    columns = runs.c["run_id", "config", "config_hash", "dataset_fingerprint", "synthetic", "seed"]
    within = [runs.c.study.in_(studies), ~runs.c.archived]
    within += [runs.c.config_hash.in_(configs)] if configs else []
    groups: dict[tuple[str, str], Group] = {}
    asked = select(*columns, *runs.c["study", "experiment", "dataset", "tracked"])
    asked = asked.add_columns(lifecycle.state(connection).label("status")).where(*within)
    for run in lookup.rows(connection, asked.order_by(runs.c.id)):
        if (identity := (run["study"], run["config_hash"])) not in groups:
            own = {key: run[key] for key in OF_CONFIGS} | {
                "config": run["config_hash"][:CONFIG_DIGITS]
            }
            taken = {*OF_RESULTS, "seed", *own}
            settings = {
                f"config.{k}" if k in taken else k: v
                for k, v in flatten(lookup.shared_config(run)).items()
                if v != own.get(k, ...)
            }
            groups[identity] = Group(
                own | settings, run["synthetic"], run["dataset_fingerprint"], {}
            )
        state = {"succeeded": "succeeded", "failed": "failed", "lost": "failed"}.get(
            run["status"], "missing"
        )
        seeds, seed = groups[identity].seeds, repeat(run)
        seeds[seed] = max(state, seeds.get(seed, state), key=_STATES.index)

    lists = {"studies": studies} | ({"configs": configs} if configs else {})
    query = text(QUERY.format(view=view) + " AND r.config_hash IN :configs" * bool(configs))
    bound: Any = (bindparam(name, list(values), expanding=True) for name, values in lists.items())
    found = lookup.rows(connection, query.bindparams(*bound))
    if view == "v_results" and (curves or not found):
        ends = _curve_results(connection, within)
        found += [row for row in ends if curves or row["metric"].startswith("last(")]
    for row in found:
        row["seed"] = repeat(row)
    for row in sorted(
        found,
        key=lambda row: (
            [row[key] or "" if key != "level" else row[key] or 0 for key in OF_RESULTS],
            row["seed"],
        ),
    ):
        groups[row["study"], row["config_hash"]].results.append(row)
    return list(groups.values())


def _curve_results(connection: Connection, within: list[Any]) -> list[lookup.Row]:
    """The last, least and greatest value of each curve of the runs that count, as result rows."""
    view = table("v_runs", column("run_id"), column("superseded", Boolean))
    counted = [*within, runs.c.status == "succeeded"]
    query = select(*runs.c["id", "run_id", "study", "config_hash", "seed", "summary"])
    query = query.join(view, view.c.run_id == runs.c.run_id).where(*counted, ~view.c.superseded)
    by_id = {row["id"]: row for row in lookup.rows(connection, query)}
    values = {run: json.loads(row.pop("summary")) for run, row in by_id.items()}
    spent = [each for each in budgets.c if each.name not in ("run", "method")]
    query = (
        select(*curve_table.c["run", "method", "name"], LAST_STEP.label("last_step"), *spent)
        .join_from(curve_table, runs)
        .outerjoin(
            budgets,
            (budgets.c.run == curve_table.c.run) & (budgets.c.method == curve_table.c.method),
        )
    )
    blank = dict.fromkeys(["split", "condition", "axis", "population", "denominator"], "")
    return [
        by_id[curve["run"]]
        | curve
        | blank
        | {"level": None, "n": None, "oracle": bool(curve["oracle"]), "better": better}
        | {"metric": f"{kind}({curve['name']})"}
        | {"value": values[curve["run"]][scores.of_curve(kind, curve["name"], curve["method"])]}
        for curve in lookup.rows(connection, query.where(*counted))
        if curve["run"] in by_id
        for kind, better in zip(scores.OF_CURVES, ("", "lower", "higher"), strict=True)
    ]


def for_table(
    connection: Connection,
    studies: Sequence[str],
    metrics: Sequence[str],
    where: Filters,
    keys: Sequence[str],
) -> list[Group]:
    """Points of a sweep inside a run are left out, unless `keys` or `where` name axis or level."""
    filters = {**({"metric": metrics} if metrics else {}), **where}
    return tabled(load(connection, studies, curves=_names_a_curve(filters)), filters, keys)


def tabled(groups: list[Group], filters: Filters, keys: Sequence[str]) -> list[Group]:
    """As `for_table`, from groups that have been loaded."""
    return _usual(narrow(groups, filters), [*filters, *keys])


def _names_a_curve(filters: Filters) -> bool:
    return any(
        re.fullmatch(r"(last|min|max)\(.*\)", str(m), re.S) for m in filters.get("metric", ())
    )


def compare(
    connection: Connection,
    names: tuple[str, str],
    studies: Sequence[str],
    metrics: Sequence[str],
    where: Filters,
    by: comparing.Pairing | None,
) -> comparing.Comparison:
    """Each name is a run, a config's hash, a study, a method, or KEY=VALUE,KEY=VALUE."""
    if names[0] == names[1]:
        raise InputError(f"Expected two different things to compare, but got {names[0]!r} twice.")
    if by not in (None, "seed", "unit"):
        raise InputError(unknown("pairing", by, ["seed", "unit"]))
    sides = [_side(connection, name) for name in names]
    # One run is one seed, which leaves only its units to pair.
    pairing = by or (
        "unit"
        if all("seed" in side for side in sides) and _has_units(connection, sides)
        else "seed"
    )
    selected = []
    for side in sides:
        within = side.get("study") or studies or _studies_with(connection, side)
        filters = {**where, **side, **({"metric": metrics} if metrics else {})}
        view = "v_unit_results" if pairing == "unit" else "v_results"
        whole = [each for each in side.get("config", ()) if len(each) == 64]
        groups = narrow(
            load(connection, within, view, curves=_names_a_curve(filters), configs=whole), filters
        )
        if "metric" not in filters and any(row["better"] for g in groups for row in g.results):
            groups = [
                replace(g, results=[row for row in g.results if row["better"]]) for g in groups
            ]
        selected.append(_usual(groups, [*where, *side]))
    return comparing.compare(names, selected[0], selected[1], pairing)


def _usual(groups: list[Group], named: Sequence[str]) -> list[Group]:
    if {"axis", "level"} & set(named):
        return groups
    plain = {row["metric"] for group in groups for row in group.results if not row["axis"]}
    return [
        replace(g, results=[r for r in g.results if not r["axis"] or r["metric"] not in plain])
        for g in groups
    ]


def _side(connection: Connection, name: str) -> Filters:
    meanings: dict[str, Filters] = {}
    if name in study_names(connection):
        meanings["a study"] = {"study": [name]}
    if _studies_with(connection, {"method": [name]}):
        meanings["a method"] = {"method": [name]}
    if re.fullmatch(r"[0-9a-f-]{4,}", name):
        hashes = set(
            connection.scalars(select(runs.c.config_hash).where(starts(runs.c.config_hash, name)))
        )
        meanings |= {f"the config {each[:12]}": {"config": [each]} for each in hashes}
        if connection.scalar(select(runs.c.id).where(starts(runs.c.run_id, name)).limit(1)):
            run = lookup.find_run(connection, name)
            if run["status"] != "succeeded" or run["superseded"] or run["archived"]:
                raise InputError(f"Run {name} is {labels.state(run)}, so its results do not count.")
            meanings["a run"] = {
                "study": [run["study"]],
                "config": [run["config_hash"]],
                "seed": [repeat(run)],
            }
    if len(meanings) > 1:
        raise InputError(
            f"{name!r} could be {listing(meanings)}; write it as study=, method= or config=."
        )
    if meanings:
        return next(iter(meanings.values()))
    if "=" in name:
        return parse_filters(re.split(r",(?=\s*[\w.]+=)", name))
    methods = connection.scalars(text("SELECT DISTINCT method FROM v_budgets ORDER BY method"))
    raise InputError(
        unknown("run, config, study or method", name, [*study_names(connection), *methods])
    )


def _studies_with(connection: Connection, side: Filters) -> list[str]:
    if "method" not in side:
        return study_names(connection)
    query = text("SELECT DISTINCT study FROM v_results WHERE method IN :methods ORDER BY study")
    return list(
        connection.scalars(query.bindparams(bindparam("methods", side["method"], expanding=True)))
    )


def _has_units(connection: Connection, sides: Sequence[Filters]) -> bool:
    query = text("SELECT 1 FROM v_unit_results WHERE study = :study LIMIT 1")
    return all(
        connection.scalar(query, {"study": s}) for side in sides for s in side.get("study", ())
    )
