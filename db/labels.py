"""Rows in words, the same in the terminal and the dashboard."""

from collections.abc import Mapping
from typing import Any


def method(row: Mapping[str, Any]) -> str:
    """A method's name; an oracle's always says so."""
    marked = row["oracle"] and row["method"] != "oracle"
    return f"{row['method']} (oracle)" if marked else str(row["method"])


def dataset(row: Mapping[str, Any]) -> str:
    """A dataset's name; a synthetic one's always says so."""
    return f"{row['dataset']} (synthetic)" if row["synthetic"] else row["dataset"] or ""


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


def provenance(row: Mapping[str, Any]) -> dict[str, str]:
    """What is known of where and how a run ran."""
    keys = ("owner", "host", "device", "threads", "attempts", "git_commit", "git_dirty")
    known = {
        key: row[key] for key in (*keys, "config_hash", "dataset_fingerprint", "upstream_run_id")
    }
    known["created_at"] = f"{row['created_at']} UTC"
    known |= {key: row[key] and round(row[key], 1) for key in ("duration_s", "peak_memory_mb")}
    return {
        key: str(value) for key, value in (known | row["versions"]).items() if value is not None
    }
