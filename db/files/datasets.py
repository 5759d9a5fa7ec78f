"""Stored datasets. A name means its latest version; a run keeps the version it was queued with."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from sqlalchemy import Connection, RowMapping, exists, func, insert, select

from ...core.basics.errors import InputError, unknown
from ...core.basics.hashing import canonical_json
from ...core.basics.text import storable
from ...core.contract.experiment import StoredDataset
from ...core.datasets import synthetic
from ...core.datasets.splits import DRAWN_ONCE, Splits
from ...core.episodes import kinds
from ...core.settings import provenance
from ..engine.database import now, take_turns
from ..engine.rows import put_rows
from ..schema import datasets, splits
from . import blobs

MOST_UNREADABLE = 1000


def add(connection: Connection, dataset: StoredDataset) -> Literal["added", "unchanged", "updated"]:
    """Make `dataset` what its name means."""
    take_turns(connection)
    dataset = as_stored(connection, dataset)
    before = _latest(connection, name=dataset.name)
    same = before is not None and before["fingerprint"] == dataset.fingerprint()
    # The same content is recorded again if it stays in files, since they may have moved.
    if same and not dataset.stays_in_place:
        return "unchanged"
    about = dataset.shape() | {"report": _brief(dataset.report)}
    _add_version(connection, dataset, blobs.put(connection, dataset.to_bytes()), about)
    if same:
        return "unchanged"
    return "updated" if before else "added"


def as_stored(connection: Connection, dataset: StoredDataset) -> StoredDataset:
    """A dataset that comes without splits keeps those that the same content is stored with."""
    if dataset.splits or not (row := _latest(connection, name=dataset.name)):
        return dataset
    split = dataset.with_splits(_splits(connection, row["fingerprint"]))
    return split if split.fingerprint() == row["fingerprint"] else dataset


def add_splits(
    connection: Connection, dataset: StoredDataset, rng: np.random.Generator
) -> StoredDataset:
    """Draw splits for a stored dataset, and store them as a version with the same content."""
    units, drawn = dataset.units, dataset.draw_splits(rng)
    members = {split: sorted({units[index] for index in each}) for split, each in drawn.items()}
    dataset, row = dataset.with_splits(Splits(members, DRAWN_ONCE)), _row(connection, dataset.name)
    _add_version(connection, dataset, row["sha256"], json.loads(row["shape"]))
    return dataset


def drawn_at(connection: Connection, fingerprint: str) -> float | None:
    """When `data split` made that version of a dataset, if it did."""
    drawn = exists().where(splits.c.fingerprint == fingerprint, splits.c.chosen_by == DRAWN_ONCE)
    first = select(func.min(datasets.c.created_at)).filter_by(fingerprint=fingerprint)
    return connection.scalar(first.where(drawn))


def splits_at(connection: Connection, name: str, moment: float) -> Splits | None:
    """The splits of the version that a name meant at some time."""
    row = _latest(connection, datasets.c.created_at <= moment, name=name)
    return _splits(connection, row["fingerprint"]) if row else None


def load(connection: Connection, name: str, fingerprint: str | None = None) -> StoredDataset:
    """The latest version of `name`, or the one with that fingerprint."""
    row = _row(connection, name, fingerprint)
    dataset = kinds.from_bytes(name, blobs.get(connection, row["sha256"]))
    return dataset.with_splits(_splits(connection, row["fingerprint"]))


def stored_as(connection: Connection, name: str, fingerprint: str | None = None) -> str:
    """The hash of the stored content that `load` would read."""
    return _row(connection, name, fingerprint)["sha256"]


def not_stored(name: str, stored: list[str]) -> InputError:
    """The error for a dataset that nobody has added."""
    sentence = unknown("dataset", name, [*stored, synthetic.NAME])
    return InputError(
        sentence
        if sentence.endswith("?")
        else f"{sentence[:-1]}, or use `worldlab data add` or worldlab.add_data."
    )


def current(connection: Connection) -> list[dict[str, Any]]:
    """The latest version of each dataset, with its counts."""
    rows = connection.execute(select(datasets).order_by(*datasets.c["name", "created_at", "id"]))
    latest = {row["name"]: row for row in rows.mappings()}
    return [{**row, **json.loads(row["shape"])} for row in latest.values()]


def _add_version(
    connection: Connection, dataset: StoredDataset, sha256: str, about: Mapping[str, Any]
) -> None:
    fingerprint, own = dataset.fingerprint(), dataset.splits
    connection.execute(
        insert(datasets).values(
            name=dataset.name,
            fingerprint=fingerprint,
            sha256=sha256,
            synthetic=dataset.synthetic,
            shape=canonical_json({**about, **({"splits": own.sizes} if own else {})}),
            owner=provenance.owner(),
            created_at=now(connection),
        )
    )
    if own:
        same = {"fingerprint": fingerprint, "chosen_by": own.chosen_by}
        units = ((split, unit) for split, members in own.members.items() for unit in members)
        put_rows(connection, splits, [same | {"split": s, "unit": unit} for s, unit in units])


def _splits(connection: Connection, fingerprint: str) -> Splits | None:
    rows = connection.execute(select(splits).filter_by(fingerprint=fingerprint)).all()
    members: dict[str, list[str]] = {}
    for row in sorted(rows, key=lambda row: (row.split, row.unit)):
        members.setdefault(row.split, []).append(row.unit)
    return Splits(members, rows[0].chosen_by) if rows else None


def _row(connection: Connection, name: str, fingerprint: str | None = None) -> RowMapping:
    row = _latest(connection, name=name, **({"fingerprint": fingerprint} if fingerprint else {}))
    if row is None:
        raise not_stored(name, [each["name"] for each in current(connection)])
    return row


def _brief(report: Mapping[str, Any]) -> dict[str, Any]:
    first = sorted(report.get("unreadable", {}).items())[:MOST_UNREADABLE]
    unreadable = {storable(name): storable(why) for name, why in first}
    return {**report, "unreadable": unreadable, "n_unreadable": len(report.get("unreadable", ()))}


def _latest(connection: Connection, *tests: Any, **match: str) -> RowMapping | None:
    rows = (
        select(datasets)
        .filter_by(**match)
        .where(*tests)
        .order_by(datasets.c.created_at.desc(), datasets.c.id.desc())
        .limit(1)
    )
    return connection.execute(rows).mappings().first()
