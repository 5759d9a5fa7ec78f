"""Read the rows behind tables and comparisons, through the public views."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, select, text

from worldlab.core.analysis import compare as comparing
from worldlab.core.analysis.selection import (
    OF_CONFIGS,
    OF_RESULTS,
    Filters,
    Group,
    narrow,
    parse_filters,
)
from worldlab.core.config import flatten
from worldlab.core.errors import InputError, listing, unknown

from . import labels, read
from .schema import runs

QUERY = """SELECT r.*, b.reads, b.supervision, b.train_units, b.updates, b.parameters
FROM {view} r LEFT JOIN v_budgets b ON b.run_id = r.run_id AND b.method = r.method
WHERE r.study IN :studies"""

CONFIG_DIGITS = 8

_STATES = ("missing", "failed", "succeeded")


def load(connection: Connection, studies: Sequence[str], view: str = "v_results") -> list[Group]:
    """Every config of these studies, whether or not any of its runs has succeeded."""
    known = read.distinct(connection, "study")
    for study in studies:
        if study not in known:
            raise InputError(unknown("study", study, known))
    columns = runs.c[
        "study",
        "experiment",
        "config",
        "config_hash",
        "dataset",
        "dataset_fingerprint",
        "synthetic",
        "seed",
        "status",
    ]
    groups: dict[tuple[str, str], Group] = {}
    asked = select(*columns).where(runs.c.study.in_(studies), ~runs.c.archived).order_by(runs.c.id)
    for run in read.rows(connection, asked):
        if (identity := (run["study"], run["config_hash"])) not in groups:
            own = {key: run[key] for key in OF_CONFIGS} | {
                "config": run["config_hash"][:CONFIG_DIGITS]
            }
            taken = {*OF_RESULTS, "seed", *own}
            settings = {
                f"config.{k}" if k in taken else k: v
                for k, v in flatten(json.loads(run["config"])).items()
                if v != own.get(k, ...)
            }
            groups[identity] = Group(
                own | settings, run["synthetic"], run["dataset_fingerprint"], {}
            )
        state = {"succeeded": "succeeded", "failed": "failed", "lost": "failed"}.get(
            run["status"], "missing"
        )
        seeds = groups[identity].seeds
        seeds[run["seed"]] = max(state, seeds.get(run["seed"], state), key=_STATES.index)

    query = text(QUERY.format(view=view)).bindparams(
        bindparam("studies", list(studies), expanding=True)
    )
    found = read.rows(connection, query)
    for row in sorted(
        found,
        key=lambda row: (
            [row[key] or "" if key != "level" else row[key] or 0 for key in OF_RESULTS],
            row["seed"],
        ),
    ):
        groups[row["study"], row["config_hash"]].results.append(row)
    return list(groups.values())


def for_table(
    connection: Connection,
    studies: Sequence[str],
    metrics: Sequence[str],
    where: Filters,
    keys: Sequence[str],
) -> list[Group]:
    """Points of a sweep inside a run are left out, unless `keys` or `where` name axis or level."""
    groups = narrow(
        load(connection, studies), {**({"metric": metrics} if metrics else {}), **where}
    )
    return _usual(groups, [*where, *keys])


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
        groups = load(connection, within, "v_unit_results" if pairing == "unit" else "v_results")
        groups = narrow(groups, {**where, **side, **({"metric": metrics} if metrics else {})})
        if not metrics and "metric" not in where:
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
    if name in read.distinct(connection, "study"):
        meanings["a study"] = {"study": [name]}
    if _studies_with(connection, {"method": [name]}):
        meanings["a method"] = {"method": [name]}
    if re.fullmatch(r"[0-9a-f-]{4,}", name):
        hashes = set(
            connection.scalars(
                select(runs.c.config_hash).where(runs.c.config_hash.startswith(name))
            )
        )
        meanings |= {f"the config {each[:12]}": {"config": [each]} for each in hashes}
        if connection.scalar(select(runs.c.id).where(runs.c.run_id.startswith(name)).limit(1)):
            run = read.find_run(connection, name)
            if run["status"] != "succeeded" or run["superseded"] or run["archived"]:
                raise InputError(f"Run {name} is {labels.state(run)}, so its results do not count.")
            meanings["a run"] = {
                "study": [run["study"]],
                "config": [run["config_hash"]],
                "seed": [run["seed"]],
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
        unknown(
            "run, config, study or method", name, [*read.distinct(connection, "study"), *methods]
        )
    )


def _studies_with(connection: Connection, side: Filters) -> list[str]:
    if "method" not in side:
        return read.distinct(connection, "study")
    query = text("SELECT DISTINCT study FROM v_results WHERE method IN :methods ORDER BY study")
    return list(
        connection.scalars(query.bindparams(bindparam("methods", side["method"], expanding=True)))
    )


def _has_units(connection: Connection, sides: Sequence[Filters]) -> bool:
    query = text("SELECT 1 FROM v_unit_results WHERE study = :study LIMIT 1")
    return all(
        connection.scalar(query, {"study": s}) for side in sides for s in side.get("study", ())
    )
