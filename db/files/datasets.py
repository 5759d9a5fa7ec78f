"""Stored datasets. A name means its latest version; a run keeps the version it was queued with."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, insert, select

from ...core.basics.errors import InputError, unknown
from ...core.basics.hashing import canonical_json
from ...core.basics.text import storable
from ...core.contract.experiment import Stored
from ...core.datasets import synthetic
from ...core.datasets.dataset import Dataset
from ...core.episodes import stored
from ...core.episodes.episode_set import KIND, EpisodeSet
from ...core.numerics.arrays import Bundle
from ...core.planning import provenance
from ..engine.database import now, take_turns
from ..schema import datasets
from . import blobs

MOST_UNREADABLE = 1000


def add(connection: Connection, dataset: Stored) -> Literal["added", "unchanged", "updated"]:
    """Make `dataset` what its name means."""
    take_turns(connection)
    fingerprint = dataset.fingerprint()
    before = _latest(connection, name=dataset.name)
    same = before is not None and before["fingerprint"] == fingerprint
    # The same content is recorded again if it stays in files, since they may have moved.
    if same and not (isinstance(dataset, EpisodeSet) and stored.stays_in_place(dataset)):
        return "unchanged"
    data = stored.to_bytes(dataset) if isinstance(dataset, EpisodeSet) else dataset.to_bytes()
    connection.execute(
        insert(datasets).values(
            name=dataset.name,
            fingerprint=fingerprint,
            sha256=blobs.put(connection, data),
            synthetic=dataset.synthetic,
            shape=canonical_json(dataset.shape() | {"report": _brief(dataset.report)}),
            owner=provenance.owner(),
            created_at=now(connection),
        )
    )
    if same:
        return "unchanged"
    return "updated" if before else "added"


def load(connection: Connection, name: str, fingerprint: str | None = None) -> Stored:
    """The latest version of `name`, or the one with that fingerprint."""
    bundle = Bundle.from_bytes(blobs.get(connection, stored_as(connection, name, fingerprint)))
    if bundle.labels.get("kind") == KIND:
        return stored.from_bundle(name, bundle)
    return Dataset.from_bundle(name, bundle)


def stored_as(connection: Connection, name: str, fingerprint: str | None = None) -> str:
    """The hash of the stored form that `load` would read."""
    row = _latest(connection, name=name, **({"fingerprint": fingerprint} if fingerprint else {}))
    if row is None:
        raise not_stored(name, [each["name"] for each in current(connection)])
    return row["sha256"]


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
