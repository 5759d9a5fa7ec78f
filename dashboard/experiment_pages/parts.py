"""The top of every experiment's page: pick a study and config, see its figures and claims."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.basics.formats import escape_markdown, mean_and_spread
from ...core.basics.text import count
from ...core.contract.config import C, validate
from ...core.models.config import Model
from ...core.numerics.arrays import Bundle
from ...db import studies
from ...db.read import labels, lookup, overview
from ...db.read.summary import Summary, Variant, summarise, variants
from ..charts.seeds import seed_marks
from ..components import address, widgets

CLAIMS_EXPLAINED = (
    "A claim holds when every seed of the config supports it, and fails when one refutes it. "
    "Published figures are their source's, and were not measured here."
)

_VERDICT_COLOURS = {"holds": "blue", "fails": "orange", "lacks evidence": "gray"}
_LATEST_RUNS = 1000


def pulse(connection: Connection) -> object:
    """How the study in the address stands, so that the rest of the lab causes no redrawing."""
    if (name := st.query_params.get("study")) is None:
        return overview.activity(connection)
    return overview.progress(connection, 1, name), len(studies.names(connection))


def pick(connection: Connection, experiment: str) -> Summary | None:
    """The chosen config of the chosen study; None, with the reason shown, if it has no results."""
    if not (names := lookup.studies_of(connection, experiment)):
        widgets.nothing_yet(
            f"No {experiment} run is stored.", f"worldlab run {experiment} --preset quick"
        )
        return None
    left, right = st.columns([1, 2])
    with left:
        study = address.choose("Study", "study", names)
    found = variants(
        connection, study, latest=_LATEST_RUNS, including=st.query_params.get("config")
    )
    options = {v.config_hash[:12]: v for v in found if v.experiment == experiment}
    if not options:
        st.info(f"None of the study's latest {_LATEST_RUNS:,} runs is of this experiment.")
        return None
    with right:
        key = address.choose(
            "Config", "config", list(options), lambda k: options[k].label or "the only one"
        )
    summary = summarise(connection, options[key])
    variant = summary.variant

    finished = len(variant.seeds) - len(summary.unfinished)
    mark = widgets.SYNTHETIC * variant.synthetic
    st.markdown(
        escape_markdown(" · ".join(filter(None, [variant.dataset, count(finished, "seed")]))) + mark
    )
    if summary.unfinished:
        seeds = ", ".join(map(str, summary.unfinished))
        st.warning(
            f"No results for seeds {seeds}: the Runs page says whether they failed or are to come."
        )
    return summary if finished else None


def figures(summary: Summary, wanted: Mapping[str, tuple[str, str, str]]) -> None:
    """Up to four headlines: (method, metric, explanation) by a title that may name {settings}."""
    rows = {
        (row["method"], row["metric"]): row for row in summary.headlines if not row["condition"]
    }
    for column, (title, (method, metric, meaning)) in zip(
        st.columns(4), wanted.items(), strict=False
    ):
        row = rows.get((method, metric))
        text = mean_and_spread(row) if row else "not measured"
        column.metric(
            title.format_map(summary.variant.config),
            text,
            help=f"{meaning} Mean ± standard deviation over seeds.",
        )


def claims(summary: Summary) -> None:
    """Each claim's verdict and evidence, and the published figure if there is one."""
    widgets.section("Claims", CLAIMS_EXPLAINED)
    claims_table(summary)


def claims_table(summary: Summary) -> None:
    """The same without a heading."""
    rows = [
        {
            "verdict": badge(each.verdict),
            "claim": escape_markdown(each.claim.statement),
            "measured": escape_markdown(each.evidence),
            "published": escape_markdown(each.claim.published),
        }
        for each in summary.judgements
    ]
    table = pd.DataFrame(rows)
    if rows:
        st.table(table.loc[:, (table != "").any()], border="horizontal", hide_index=True)


def badge(verdict: str, number: int | None = None) -> str:
    """A verdict, or a count of them, as Markdown."""
    return f":{_VERDICT_COLOURS[verdict]}-badge[{verdict}{f': {number}' if number else ''}]"


def frame(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Result rows, with `label` for the method as it should be shown."""
    return pd.DataFrame([{**row, "label": labels.method(row)} for row in rows])


def config(variant: Variant, model: type[C]) -> C:
    """The config as its experiment reads it."""
    return validate(model, variant.config)


def ordered(results: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """The rows of these methods, in this order."""
    return pd.concat(results[results["method"] == method] for method in methods)


def oracles(results: pd.DataFrame) -> list[str]:
    """The methods that read a privileged channel. Charts draw them as grey diamonds."""
    return list(results.loc[results["oracle"], "method"].unique())


def labelled(results: pd.DataFrame, methods: Sequence[str]) -> dict[str, bool]:
    """Each method's label in order, and whether it is an oracle's."""
    marked = oracles(results)
    return {labels.method({"method": m, "oracle": m in marked}): m in marked for m in methods}


def with_own(variant: Variant, methods: Sequence[str]) -> list[str]:
    """These methods, and the user's model if the config has one."""
    own = variant.config.get("model")
    return [*methods, *([validate(Model, own).method] if own else [])]


def marks(
    results: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    variant: Variant,
    key: str,
    *,
    reference: tuple[float, str] | None = None,
    log: bool = False,
) -> None:
    """A chart with a mark for each seed, a row for each label, and a colour for each method."""
    in_order(ordered(results, methods), methods, axis, variant, key, reference, log=log)


def in_order(
    rows: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    variant: Variant,
    key: str,
    reference: tuple[float, str] | None,
    *,
    log: bool,
) -> None:
    """The same, for rows that are already in the order to draw them."""
    drawn = seed_marks(
        rows, methods, axis, title(variant), grey=oracles(rows), reference=reference, log=log
    )
    widgets.chart(drawn, key, rows["value"], log=log)


def across(
    connection: Connection, variant: Variant, keys: Sequence[str], **match: Any
) -> pd.DataFrame:
    """Results of the study's configs that differ from this one only in `keys`, a column each."""
    rows = []
    for peer in variants(connection, variant.study):
        varied = {key: peer.config.get(key) for key in keys}
        if peer.basis == variant.basis and peer.config == variant.config | varied:
            rows += [row | varied for row in peer.view(connection, "v_results", **match)]
    return frame(rows)


def pick_seed(results: pd.DataFrame) -> str:
    """The id of the run of a chosen seed."""
    runs = dict(zip(results["seed"], results["run_id"], strict=True))
    return str(runs[address.choose("Seed", "seed", sorted(runs))])


def title(variant: Variant) -> str:
    """What a chart says about its data, so that the mark goes with it when it is saved."""
    return labels.dataset(vars(variant))


@st.cache_resource(max_entries=8, show_spinner=False)
def bundle(_connection: Connection, run_id: str, name: str) -> Bundle:
    """A finished run's artifact, which never changes."""
    return Bundle.from_bytes(lookup.artifact(_connection, run_id, name))
