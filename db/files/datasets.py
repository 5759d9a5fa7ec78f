"""Stored datasets. A name means its latest version; a run keeps the version it was queued with."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, insert, select

from ...core.basics.errors import InputError, unknown
from ...core.basics.hashing import canonical_json
from ...core.basics.text import storable
from ...core.datasets import synthetic
from ...core.datasets.dataset import Dataset
from ...core.planning import provenance
from ..engine.database import now, take_turns
from ..schema import datasets
from . import blobs

MOST_UNREADABLE = 1000


def add(connection: Connection, dataset: Dataset) -> Literal["added", "unchanged", "updated"]:
    """Make `dataset` what its name means."""
    take_turns(connection)
    fingerprint = dataset.fingerprint()
    before = _latest(connection, name=dataset.name)
    if before and before["fingerprint"] == fingerprint:
        return "unchanged"
    connection.execute(
        insert(datasets).values(
            name=dataset.name,
            fingerprint=fingerprint,
            sha256=blobs.put(connection, dataset.to_bytes()),
            synthetic=dataset.synthetic,
            shape=canonical_json(dataset.shape() | {"report": _brief(dataset.report)}),
            owner=provenance.owner(),
            created_at=now(connection),
        )
    )
    return "updated" if before else "added"


def load(connection: Connection, name: str, fingerprint: str | None = None) -> Dataset:
    """The latest version of `name`, or the one with that fingerprint."""
    row = _latest(connection, name=name, **({"fingerprint": fingerprint} if fingerprint else {}))
    if row is None:
        raise not_stored(name, [each["name"] for each in current(connection)])
    return Dataset.from_bytes(name, blobs.get(connection, row["sha256"]))


def not_stored(name: str, stored: list[str]) -> InputError:
    """The error for a dataset that nobody has added."""
    sentence = unknown("dataset", name, [*stored, synthetic.NAME])
    return InputError(
        sentence if sentence.endswith("?") else f"{sentence[:-1]}, or use `worldlab data add`."
    )


def current(connection: Connection) -> list[dict[str, Any]]:
    """The latest version of each dataset, with its counts."""
    rows = connection.execute(select(datasets).order_by(*datasets.c["name", "created_at", "id"]))
    latest = {row["name"]: row for row in rows.mappings()}
    return [{**row, **json.loads(row["shape"])} for row in latest.values()]


def _brief(report: Mapping[str, Any]) -> dict[str, Any]:
    first = sorted(report.get("unreadable", {}).items())[:MOST_UNREADABLE]
    unreadable = {storable(name): storable(why) for name, why in first}
    return {**report, "unreadable": unreadable, "n_unreadable": len(report.get("unreadable", ()))}


def _latest(connection: Connection, **match: str) -> RowMapping | None:
    rows = (
        select(datasets)
        .filter_by(**match)
        .order_by(datasets.c.created_at.desc(), datasets.c.id.desc())
        .limit(1)
    )
    return connection.execute(rows).mappings().first()
