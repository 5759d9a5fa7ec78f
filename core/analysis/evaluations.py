"""What a table of several models leaves out: repeats of a baseline, and all but the headlines."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..basics.errors import InputError
from ..basics.values import config_json, group_by
from ..contract.experiment import Headline
from ..experiments import registry
from ..models.config import Model
from ..settings.config import validate
from .variants import OF_RESULTS, Row, Variant, names


def on_card(variant: Variant) -> Sequence[Headline]:
    """The result that sums up a variant's model, and its baseline's, or else InputError."""
    test = registry.load(variant.keys["experiment"], variant.config)
    config: Any = validate(test.config, variant.config)
    return test.on_card(config, config.model.method) if test.on_card else ()


def model_name(variant: Variant) -> str | None:
    """The method name of the user's model, if the config has one."""
    if variant.config.get("model") and not variant.tracked:
        with suppress(InputError):  # a plugin's own setting of that name
            return validate(Model, variant.config["model"]).method
    return None


def main_headline(variant: Variant) -> Headline | None:
    """The result that a report card has of a variant's model, if it has one that is known here."""
    with suppress(InputError):  # a test that is not installed, or another version of it
        return next(iter(on_card(variant)), None) if model_name(variant) else None
    return None


def is_of_model(variant: Variant, method: str) -> bool:
    """Whether a method is the user's model, or a readout of it."""
    return _is_of(method, list(filter(None, [model_name(variant)])))


def model_names(variants: Sequence[Variant], aside: tuple[str, ...] = ()) -> dict[Variant, str]:
    """Each one's model, and where two share a name, the fewest settings that tell them apart.

    Keys that start with one of `aside` are not used. Where no setting will do, as for two objects
    that were given to `evaluate`, they are numbered in the order in which they were queued.
    """

    def readable(variant: Variant) -> Variant:
        kept = (k for k in variant.keys if k != "config" and not k.startswith(aside))
        keys = {key: variant.keys[key] for key in kept}
        keys |= {k: in_any_call(v) for k, v in keys.items() if isinstance(v, str)}
        return replace(variant, keys=keys)

    found = {}
    for name, alike in group_by(variants, lambda each: model_name(each) or "").items():
        apart = names(list(map(readable, alike)), short=True).values()
        for each, more in zip(alike, apart, strict=True):
            found[each] = f"{name} ({more})" if name and more else name or more
    for name, alike in group_by(variants, found.__getitem__).items():
        in_order = sorted(alike, key=lambda each: min(run["id"] for run in each.runs))
        found |= {e: f"{name} #{n}".strip() for n, e in enumerate(in_order, 1) if len(alike) > 1}
    return {each: found[each] for each in variants}


def in_any_call(setting: str) -> str:
    """A setting that names an object in memory, without what tells one call from another."""
    return re.sub(r"(, )?call [0-9a-f]{12}>", ">", setting)


def at_a_glance(variants: Sequence[Variant], named: Collection[str]) -> list[Variant]:
    """Evaluations of training runs with only their headlines, but for the keys that are `named`.

    A headline is the last level of a sweep, with no condition. If no metric is named it is that on
    the report card, and the ends of the training runs' curves are left out.
    """
    runs = (run for each in variants if each.results for run in each.runs)
    trained = set() if "metric" in named else {run["evaluates"] for run in runs}
    return [
        _headlines(each, named)
        if each.is_evaluation
        else each.keeping(lambda r: r["run_id"] not in trained or r["metric"] == r["quantity"])
        for each in variants
    ]


def _headlines(variant: Variant, named: Collection[str]) -> Variant:
    if "metric" not in named:
        with suppress(InputError):
            for key in {"metric", "method"}.difference(named):
                variant = _among(variant, key, {vars(each)[key] for each in on_card(variant)})
    if "condition" not in named:
        plain = {row["metric"] for row in variant.results if not row["condition"]}
        variant = variant.keeping(lambda row: not (row["condition"] and row["metric"] in plain))
    if "axis" in named or "level" in named:
        return variant
    in_order = sorted(variant.results, key=lambda row: row["level"] or 0)
    last = {(row["metric"], row["axis"]): row["level"] for row in in_order}
    return variant.keeping(lambda row: row["level"] == last[row["metric"], row["axis"]])


def _among(variant: Variant, key: str, values: Collection[str]) -> Variant:
    return variant.keeping(lambda row: row[key] in values)


def baselines_once(variants: Sequence[Variant], kept_apart: Collection[str]) -> list[Variant]:
    """The variants, with each baseline that several models share moved to a variant of its own.

    That has the keys on which those models agree. If they differ on one that is to be `kept_apart`,
    or on what the baseline scored, each keeps its copy.
    """
    groups: dict[object, list[Variant]] = {}
    for each in variants:
        ours = each.keys["experiment"] in registry.BUILT_IN and "model" in each.config
        rest = (
            each.keys["study"],
            each.keys["experiment"],
            each.basis[1],
            each.config | {"model": 0},
        )
        groups.setdefault(config_json(rest) if ours and each.results else each, []).append(each)
    return [each for group in groups.values() for each in _set_apart(group, kept_apart)]


def _set_apart(group: list[Variant], kept_apart: Collection[str]) -> list[Variant]:
    first = group[0].keys
    keys = {k: v for k, v in first.items() if all(repr(e.keys.get(k)) == repr(v) for e in group)}
    if len(group) < 2 or any(
        k not in keys and k in each.keys for k in kept_apart for each in group
    ):
        return group
    models = {
        validate(Model, each.config["model"]).method for each in group if each.config["model"]
    }
    rows: dict[tuple[Any, ...], Row] = {}
    unshared = {r["method"] for each in group for r in each.results if _is_of(r["method"], models)}
    for row in (row for each in group for row in each.results):
        other = rows.setdefault((row["seed"], *(row[key] for key in OF_RESULTS)), row)
        if repr(other["value"]) != repr(row["value"]) or other["population"] != row["population"]:
            unshared.add(row["method"])
    shared = replace(
        group[0],
        keys=keys | {"config": ""},
        runs=[run for each in group for run in each.runs],
        results=[row for row in rows.values() if row["method"] not in unshared],
    )
    return [*(each.keeping(lambda row: row["method"] in unshared) for each in group), shared]


def _is_of(method: str, models: Collection[str]) -> bool:
    return any(method == model or method.startswith(f"{model}/") for model in models)
