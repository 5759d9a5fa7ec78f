"""Runs, results and summaries in words, the same in the terminal and the dashboard."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..basics.dotted_keys import spell
from ..basics.formats import rounded, within
from ..basics.text import count
from ..basics.values import beside_training
from ..contract import score_names
from ..contract.records import POSSIBLY_SEEN
from ..contract.score_names import SCORE, SETTING
from .summary import Sample, Summary, summarise
from .variants import Variant

Row = Mapping[str, Any]

_OF_A_PLAN = {"candidates": "candidate", "rounds": "round", "model_calls": "model call"}


class Aside(str):
    """A note for a table's author, such as advice on a command. A caption leaves it out."""


def method(row: Row) -> str:
    """A method's name. An oracle's always says so."""
    marked = row["oracle"] and row["method"] != "oracle"
    return f"{row['method']} (oracle)".lstrip() if marked else str(row["method"])


def score(name: str, oracles: Collection[str]) -> str:
    """A score's name, marked if its method is one of the oracles."""
    return method({"method": name, "oracle": score_names.parts(name)["method"] in oracles})


def dataset(row: Row) -> str:
    """A dataset's name. A synthetic one's always says so."""
    return f"{row['dataset'] or 'data'} (synthetic)" if row["synthetic"] else row["dataset"] or ""


def size(shape: Row) -> str:
    """How large a dataset is, from its `shape`."""
    if "episodes" not in shape:
        return " × ".join(f"{shape[key]:,} {key}" for key in ("entities", "conditions", "repeats"))
    groups = f" in {count(shape['groups'], 'group')}" if shape["groups"] else ""
    return f"{count(shape['episodes'], 'episode')}{groups}, {count(shape['steps'], 'step')}"


def splits(sizes: Mapping[str, int]) -> str:
    """How many units each of a dataset's splits has, such as 'train 60, dev 20, test 20'."""
    in_order = sorted(sizes, key=lambda name: (name != "train", name))
    return ", ".join(f"{name} {sizes[name]:,}" for name in in_order)


def sensors(shape: Row) -> str:
    """A dataset's sensors with their sizes, from its `shape`."""
    cameras = [f"{name} ({w} × {h} frames)" for name, (h, w, _) in shape.get("cameras", {}).items()]
    vectors = [f"{name} ({count(size, 'feature')})" for name, size in shape["sensors"].items()]
    return ", ".join([*cameras, *vectors])


def data_of(variants: Sequence[Variant]) -> str:
    """The datasets behind some variants, as a chart names them, so that the mark is saved too."""
    every = {dataset(each.keys | {"synthetic": each.synthetic}) for each in variants}
    return ", ".join(sorted(every - {""}))


def place(row: Row) -> str:
    """A result's condition, and its point on a sweep."""
    point = f"{row['axis']}={row['level']:g}" if row["axis"] else ""
    return ", ".join(filter(None, [row["condition"], point]))


def measure(row: Row) -> str:
    """What a result measures, such as 'nmse · test · AB'."""
    return " · ".join(filter(None, [row["metric"], row["split"], place(row)]))


def metric_at(row: Row) -> str:
    """A result's metric and its place, such as 'nmse (horizon=10)'."""
    return f"{row['metric']} ({place(row)})" if place(row) else str(row["metric"])


def budget(row: Row) -> str:
    """What a result's method read and spent, such as 'Reads observations; 500 updates.'"""
    spent = {"train_units": "training unit", "updates": "update", "parameters": "parameter"}
    parts = [f"{'An oracle: reads' if row['oracle'] else 'Reads'} {row['reads'] or 'nothing'}"]
    parts += [f"supervised on {row['supervision']}"] if row["supervision"] else []
    parts += [count(row[key], noun) for key, noun in spent.items() if row[key] is not None]
    parts += ["training not recorded"] if row["train_units"] is None else []
    parts += [f"{row['samples']:,} samples for each window"] if row["samples"] else []
    return " ".join(filter(None, [f"{'; '.join(parts)}.", readout(row), _planner(row)]))


def budgets(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """A line for each budget, with the usual columns and the others that any of these has."""
    more = ("samples", "readout_supervision", "readout_parameters", "readout_reduction")
    keys = ["reads", "supervision", "train_units", "updates", "parameters"]
    keys += [key for key in (*more, "planner", *_OF_A_PLAN) if any(row[key] for row in rows)]
    return [{"method": method(row)} | {key: row[key] for key in keys} for row in rows]


def results(rows: Sequence[Row], digits: int, *more: str) -> list[dict[str, Any]]:
    """A line for each of a run's results, with any `more` of its columns."""
    return [
        {"method": method(row), "metric": row["metric"], "split": row["split"]}
        | {"condition": place(row), "value": rounded(row["value"], digits)}
        | {key: row[key] for key in ("n", *more)}
        for row in rows
    ]


def readout(row: Row) -> str:
    """What is known of the readout through which a result came, if it came through one."""
    if not row.get("readout_supervision"):
        return ""
    size = count(row["readout_parameters"], "parameter")
    parts = [f"supervised on {row['readout_supervision']}", "no updates", size]
    if reduction := row["readout_reduction"]:
        parts.append(f"latents reduced {reduction}")
    return f"Its readout: {'; '.join(parts)}."


def _planner(row: Row) -> str:
    if not row.get("planner"):
        return ""
    spent = (count(row[key], noun) for key, noun in _OF_A_PLAN.items())
    return f"Each plan: {'; '.join([row['planner'], *spent])}."


def estimate(found: Summary, digits: int = 3) -> tuple[str, str]:
    """A summary's value, and its interval or ± spread if it has one."""
    if found.nonfinite or found.absent or not found.n:
        return "diverged" if found.nonfinite else "none", ""
    # A spread that is only rounding error is none.
    if found.spread and found.spread > 1e-12 * abs(found.value):
        ends = (found.value - found.spread, found.value + found.spread)
        value, _ = within(found.value, ends, digits)
        return value, f"± {rounded(found.spread, max(digits - 1, 1))}"
    return within(found.value, found.interval, digits)


def counts(found: Summary) -> str:
    """What a summary rests on, such as 'n=2, 1 failed' or 'n=125, 25 of 26 tasks'."""
    parts, tasks = [f"n={found.n}"], len(found.tasks) + len(found.absent)
    if tasks:
        parts.append((f"{len(found.tasks)} of " if found.absent else "") + count(tasks, "task"))
    short = {"not finite": found.nonfinite, "failed": found.failed}
    short |= {"unfinished": found.unfinished, "missing": found.missing - found.unfinished}
    parts += [f"{n} {what}" for what, n in short.items() if n]
    if found.uneven_ends:
        parts.append("ending at steps {:,} to {:,}".format(*found.uneven_ends))
    return ", ".join(parts) + (POSSIBLY_SEEN if found.possibly_seen else "")


def over_seeds(sample: Sample) -> str:
    """Such as '0.31 ± 0.11 (n=2, 1 failed)', and what sets it apart from others of its measure."""
    found = summarise([sample])
    return " ".join(filter(None, [*estimate(found), f"({counts(found)})", sample.ground]))


def not_drawn(values: ArrayLike, *, log: bool = False) -> str:
    """A sentence on those of these values that a chart cannot show, if there are any."""
    numbers = np.asarray(values, dtype=float)
    finite = numbers[np.isfinite(numbers)]
    parts = []
    if diverged := numbers.size - finite.size:
        parts.append(f"{count(diverged, 'NaN or infinite value')}, and any mean that includes one")
    if log and (too_low := int((finite <= 0).sum())):
        parts.append(f"{count(too_low, 'value')} of zero or less, which a log scale cannot show")
    return f"Not drawn: {'; '.join(parts)}." if parts else ""


def origins(rows: Sequence[Row]) -> list[str]:
    """Sentences on those of these results that come from curves, units or generated data."""
    meanings = {
        "score": "last() is a curve's value at its highest step; min() and max() are its "
        "extremes, passing over NaN.",
        "at_step": "at() is a curve's value at a step, on the straight line between the two "
        "nearest points if none was logged there. A seed that never got there is missing.",
        "window": "mean() is the mean of the points that a curve has in a window of steps. "
        "A seed that stopped short of the window's end is missing.",
        "n_units": "mean() is the unweighted mean over a run's units.",
    }
    sentences: list[str] = [
        Aside(sentence) for key, sentence in meanings.items() if any(key in r for r in rows)
    ]
    if generated := sorted({row["dataset"] or "unnamed" for row in rows if row["synthetic"]}):
        sentences.append(f"Synthetic data: {', '.join(generated)}.")
    return sentences


def run(row: Row) -> str:
    """What tells a run from the others of its config: its name, or else its seed or its id."""
    return row["name"] or (row["run_id"][:8] if row["seed"] is None else f"seed {row['seed']}")


def state(run: Row) -> str:
    """A run's status, and whatever keeps it out of the result views."""
    done = f" {run['progress']:.0%}" if run["status"] == "running" and run.get("progress") else ""
    hidden = [key for key in ("superseded", "archived") if run.get(key)]
    if run.get("n_replaced") and not hidden:
        hidden.append("partly superseded")
    if run.get("counts") and run["status"] != "succeeded":
        hidden.append("earlier results count")
    return ", ".join([run["status"] + done, *hidden])


def error(run: Row) -> str | None:
    """Why a run ended badly. A script that died left no word of its own."""
    silent = run["tracked"] and run["status"] == "lost" and not run["error"]
    return "Its script stopped answering." if silent else run["error"]


def tags(run: Row) -> str:
    """A run's tags, such as 'baseline, gpu=a100'."""
    return ", ".join(f"{name}={value}" if value else name for name, value in run["tags"].items())


def fields(run: Row) -> dict[str, Any]:
    """A run's columns, settings and scores, by the full keys that a search takes."""
    settings = {
        SETTING + name: spell(value) if isinstance(value, list | dict | bool) else value
        for name, value in beside_training(run["config"], run["training"]).items()
    }
    return {**run, **settings, **{SCORE + name: value for name, value in run["summary"].items()}}


def curves(run: Row, found: Sequence[Row]) -> list[dict[str, Any]]:
    """Each of a run's curves, with its last, least and greatest value."""
    return [
        {"curve": each["name"], "method": method(each)}
        | {
            kind: run["summary"][score_names.of_curve(kind, each["name"], each["method"])]
            for kind in score_names.OF_CURVES
        }
        for each in found
    ]


def attempts(found: Sequence[Row]) -> list[dict[str, Any]]:
    """A line for each attempt of a run, if it had more than one."""
    lines = [
        {key: each[key] for key in ("attempt", "status", "started_at")}
        | {"duration_s": each["duration_s"] and round(each["duration_s"], 1)}
        | {"commit": (each["git_commit"] or "")[:8]}
        | {key: each[key] for key in ("host", "command", "error")}
        for each in found
    ]
    return lines if len(lines) > 1 else []


def provenance(run: Row) -> dict[str, str]:
    """What is known of where and how a run ran."""
    keys = ("owner", "host", "device", "threads", "attempts", "git_commit", "git_dirty", "command")
    digests = ("config_hash", "code", "dataset_fingerprint")
    known = {k: run[k] for k in (*keys, *digests, "source", "upstream_run_id")}
    known["created_at"] = f"{run['created_at']} UTC"
    known |= {key: run[key] and round(run[key], 1) for key in ("duration_s", "peak_memory_mb")}
    return {key: str(v) for key, v in (known | run["versions"]).items() if v is not None}
