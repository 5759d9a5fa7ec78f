"""Rows in words, the same in the terminal and the dashboard."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...core.basics.dotted_keys import flatten, spell
from ..write import scores
from .search import SCORE, SETTING


def method(row: Mapping[str, Any]) -> str:
    """A method's name; an oracle's always says so."""
    marked = row["oracle"] and row["method"] != "oracle"
    return f"{row['method']} (oracle)" if marked else str(row["method"])


def dataset(row: Mapping[str, Any]) -> str:
    """A dataset's name; a synthetic one's always says so."""
    return f"{row['dataset'] or 'data'} (synthetic)" if row["synthetic"] else row["dataset"] or ""


def place(row: Mapping[str, Any]) -> str:
    """A result's condition and its point on a sweep."""
    point = f"{row['axis']}={row['level']:g}" if row["axis"] else ""
    return ", ".join(filter(None, [row["condition"], point]))


def state(row: Mapping[str, Any]) -> str:
    """A run's status, and whatever keeps it out of the result views."""
    done = f" {row['progress']:.0%}" if row["status"] == "running" and row["progress"] else ""
    return ", ".join(
        [row["status"] + done, *(key for key in ("superseded", "archived") if row[key])]
    )


def error(row: Mapping[str, Any]) -> str | None:
    """Why a run ended badly. A script that died left no word."""
    silent = row["tracked"] and row["status"] == "lost" and not row["error"]
    return "Its script stopped answering." if silent else row["error"]


def tags(row: Mapping[str, Any]) -> str:
    """Such as 'baseline, gpu=a100'."""
    return ", ".join(f"{name}={value}" if value else name for name, value in row["tags"].items())


def fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """A run's columns, settings and scores, by the full keys that a search takes."""
    settings = {
        SETTING + name: spell(value) if isinstance(value, list | dict | bool) else value
        for name, value in flatten(row["config"]).items()
    }
    return {**row, **settings, **{SCORE + name: value for name, value in row["summary"].items()}}


def curves(row: Mapping[str, Any], found: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each of a run's curves with its last, least and greatest value."""
    return [
        {"curve": each["name"], "method": each["method"]}
        | {
            kind: row["summary"][scores.of_curve(kind, each["name"], each["method"])]
            for kind in scores.OF_CURVES
        }
        for each in found
    ]


def provenance(row: Mapping[str, Any]) -> dict[str, str]:
    """What is known of where and how a run ran."""
    keys = ("owner", "host", "device", "threads", "attempts", "git_commit", "git_dirty", "command")
    known = {
        key: row[key] for key in (*keys, "config_hash", "dataset_fingerprint", "upstream_run_id")
    }
    known["created_at"] = f"{row['created_at']} UTC"
    known |= {key: row[key] and round(row[key], 1) for key in ("duration_s", "peak_memory_mb")}
    return {
        key: str(value) for key, value in (known | row["versions"]).items() if value is not None
    }
