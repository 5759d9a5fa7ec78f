"""What a dataset holds, what it lacks, and the runs that used it."""

import itertools
import re
import shlex
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters, labels
from ...core.analysis.variants import Variant
from ...core.basics.errors import listing
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.contract.experiment import StoredDataset
from ...core.datasets import synthetic
from ...core.datasets.dataset import Dataset
from ...core.datasets.splits import TRAIN
from ...db.files import datasets
from ...db.read import lookup, search
from ..components import address, episode_viewer, refresh, run_table, widgets
from ..drawing.marks.coverage import KINDS, coverage
from ..drawing.marks.lines import lines

_MOST_VALUES, _MOST_ENTITIES, _RUNS = 20_000_000, 500, 50


def show(connection: Connection) -> None:
    """The latest version of a stored dataset, or the built-in one."""
    refresh.on(_versions)
    stored = {row["name"]: row for row in datasets.current(connection)}
    if not stored:
        widgets.nothing_yet("Only the built-in dataset is here.", "worldlab data add")
    first, second, _ = st.columns(3)
    with first:
        name = address.choose("Dataset", "dataset", [*stored, synthetic.NAME])
    about = stored.get(name) or _load(connection, name, "").shape() | {"synthetic": True}
    report = about.get("report", {})
    words = labels.size(about)
    words += f" · {count(about['missing'], 'recording')} missing" if "missing" in about else ""
    words += f" · fingerprint {about['fingerprint'][:12]}" if name in stored else " · built in"
    st.markdown(widgets.marked(words, synthetic=about["synthetic"]))
    if notes := report.get("notes"):
        st.caption("  \n".join(map(escape_markdown, notes)))
    dataset = None
    if _too_large(about):
        st.info(f"It has over {_MOST_VALUES:,} values, too many to draw here.")
    else:
        with widgets.refusals():
            dataset = _load(connection, name, about.get("fingerprint", ""), about.get("sha256"))
    _splits(name, about, dataset)
    if dataset and dataset.kind == "episodes":
        episode_viewer.show(dataset)
    elif dataset and dataset.kind == "sensors":
        with second:
            sensor = address.choose("Sensor", "sensor", sorted(dataset.sensors))
        source = labels.dataset({"dataset": name, "synthetic": dataset.synthetic})
        _coverage(dataset, sensor, source)
        _spectra(dataset, sensor, report.get("titles", {}))
        _gaps(dataset)
    _unreadable(report)
    _runs(connection, name, about.get("fingerprint"))


def _splits(name: str, about: dict[str, Any], dataset: StoredDataset | None) -> None:
    """Each split's size, and if the dataset could be loaded, who chose it and what is in it."""
    if not (sizes := about.get("splits")):
        drawn = "It has none of its own, so each seed of a test draws them."
        widgets.section("Splits", f"{drawn} A model that comes trained needs fixed ones.")
        if name != synthetic.NAME:
            st.code(shlex.join(["worldlab", "data", "split", "--", name]), "bash")
        return
    splits = dataset and dataset.splits
    widgets.section("Splits", f"Chosen by {splits.chosen_by}." if splits else "")
    rows = []
    for split in sorted(sizes, key=lambda each: (each != TRAIN, each)):
        row = {"split": split, "episodes" if "episodes" in about else "entities": sizes[split]}
        row["share"] = f"{sizes[split] / sum(sizes.values()):.0%}"
        if dataset and splits:
            places = splits.positions(dataset.units)[split]
            if dataset.kind == "episodes":
                row["steps"] = int(dataset.lengths[places].sum())
            if dataset.groups:
                row["groups"] = listing(dict.fromkeys(dataset.groups[at] for at in places))
            row["members"] = listing(splits.members[split])
        rows.append(row)
    with st.container(key="splits"):
        widgets.table(rows, list(rows[0]))


def show_unit(connection: Connection, variant: Variant, unit: str) -> None:
    """What was recorded of one entity or episode. Nothing, if each run simulated its own."""
    name, fingerprint = variant.keys["dataset"], variant.runs[0]["dataset_fingerprint"]
    stored = [row for row in datasets.current(connection) if row["name"] == name]
    dataset: StoredDataset
    if name == synthetic.NAME and not variant.tracked:
        settings = variant.config.get("synthetic") or {}
        dataset = synthetic.generate(synthetic.SyntheticHaptic(**settings))
    elif stored and fingerprint and not _too_large(stored[0]):
        dataset = _load(connection, name, fingerprint, stored[0].get("sha256"))
    else:
        return
    if unit not in dataset.units:
        return
    if dataset.kind == "episodes":
        episode_viewer.one_episode(dataset, unit)
    else:
        with st.columns(3)[0]:
            sensor = address.choose("Sensor", "sensor", sorted(dataset.sensors))
        _spectra(dataset, sensor, {}, unit)


def _versions(connection: Connection) -> object:
    return [each["fingerprint"] for each in datasets.current(connection)]


def _too_large(about: dict[str, Any]) -> bool:
    sizes = [about.get(key, 1) for key in ("entities", "conditions", "repeats", "steps")]
    return bool(np.prod(sizes) * sum(about["sensors"].values()) > _MOST_VALUES)


@st.cache_resource(max_entries=2, show_spinner=False)
def _load(
    _connection: Connection, name: str, fingerprint: str, stored_as: str | None = None
) -> StoredDataset:
    """`stored_as` is only for the cache: a dataset's files may move while its content stays."""
    if not fingerprint:
        return synthetic.generate(synthetic.SyntheticHaptic())
    return datasets.load(_connection, name, fingerprint)


def _coverage(dataset: Dataset, sensor: str, source: str) -> None:
    entities, names = list(dataset.entities[:_MOST_ENTITIES]), dataset.labels
    cut = f" The first {_MOST_ENTITIES} are drawn." if len(entities) < len(dataset.entities) else ""
    widgets.section("Coverage", f"Which conditions each entity has recordings of.{cut}")
    recorded: Any = dataset.recorded(sensor)
    spans = []
    for entity, kinds in zip(
        entities, recorded.any(axis=2) * 1 + recorded.all(axis=2), strict=False
    ):
        for kind, members in itertools.groupby(range(len(names)), kinds.__getitem__):
            at = list(members)
            words = " to ".join(dict.fromkeys([names[at[0]], names[at[-1]]]))
            spans.append((entity, at[0], at[-1], words, KINDS[kind]))
    frame = pd.DataFrame(spans, columns=["entity", "first", "last", "conditions", "recorded"])
    widgets.chart(coverage(frame, entities, names, source), "coverage")


def _spectra(dataset: Dataset, sensor: str, titles: dict[str, str], entity: str = "") -> None:
    """Of the given entity, or else of a chosen one."""
    bands = [re.fullmatch(r"(?:(.*) )?([\d.e+]+) Hz", name) for name in dataset.features[sensor]]
    spectral = sensor in dataset.settings.get("bands", ()) and all(bands)
    widgets.section("Spectra" if spectral else "Features", "Every repeat of one recording.")
    first, second, _ = st.columns(3)
    with first:
        entity = entity or address.choose(
            "Entity", "entity", dataset.entities, lambda e: f"{e} {titles.get(e, '')}"
        )
    row = list(dataset.entities).index(entity)
    if not len(present := np.flatnonzero(dataset.recorded(sensor)[row].any(axis=1))):
        st.info("This entity has no recording from this sensor.")
        return
    with second:
        label = address.choose("Condition", "condition", [dataset.labels[at] for at in present])
    places: dict[str, Any] = {"series": sensor, "x": range(len(bands))}
    if spectral:
        places = {
            "series": [b[1] or sensor for b in bands if b],
            "x": [float(b[2]) for b in bands if b],
        }
    recordings = dataset.sensors[sensor][row, dataset.labels.index(label)]
    parts = (
        places | {"y": values, "repeat": repeat, "feature": dataset.features[sensor]}
        for repeat, values in zip(dataset.repeats, recordings, strict=True)
    )
    axes = (
        ("frequency (Hz)", "band power (dB re 1 unit²)")
        if spectral
        else ("feature", "value, as stored")
    )
    source = labels.dataset({"dataset": dataset.name, "synthetic": dataset.synthetic})
    drawn = lines(parts, axes, source, log_x=bool(spectral))
    widgets.chart(drawn.encode(detail="repeat:N"), "spectra")


def _gaps(dataset: Dataset) -> None:
    missing = {
        f"{name} missing": (~dataset.recorded(name)).sum(axis=(1, 2)) for name in dataset.sensors
    }
    frame = pd.DataFrame({"entity": dataset.entities} | missing)
    frame = frame[frame[list(missing)].any(axis=1)]
    each = len(dataset.conditions) * len(dataset.repeats)
    words = f"Of {each:,} recordings for each entity and sensor. They are masked, never filled in."
    widgets.section("Gaps", words if len(frame) else "No recording is missing.")
    if len(frame):
        st.dataframe(frame, hide_index=True, height=widgets.height(frame, 8))


def _unreadable(report: dict[str, Any]) -> None:
    if found := [{"file": f, "why": why} for f, why in report.get("unreadable", {}).items()]:
        total = report["n_unreadable"]
        cut = f"The first {len(found):,} of {total:,}." if len(found) < total else ""
        widgets.section("Files that could not be read", cut)
        widgets.table(found, ["file", "why"], height=widgets.height(found, 8))


def _runs(connection: Connection, name: str, fingerprint: str | None) -> None:
    ids = search.ids(connection, search.Search(filters.matching(dataset=name)), _RUNS)
    widgets.section(
        "Runs that used it", f"The latest {_RUNS}." if len(ids) == _RUNS else "" if ids else "None."
    )
    rows = lookup.list_runs(connection, ids)
    for row in rows:
        earlier = fingerprint and row["dataset_fingerprint"] not in (None, fingerprint)
        row["version"] = "an earlier one" if earlier else ""
    if rows:
        run_table.show(
            rows, ["study", "experiment", "seed", "status", "version", "owner", "created_at"]
        )
