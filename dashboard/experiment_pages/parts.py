"""What the experiments' pages share: picking a study and config, its figures and its claims."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.summary import samples, summarise
from ...core.analysis.variants import Variant, caveats
from ...core.analysis.verdicts import Review, full_names
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.contract.claims import Judgement
from ...core.contract.config import C, validate
from ...core.models.config import Model
from ...core.numerics.arrays import Bundle
from ...db import studies
from ...db.read import lookup, overview, study_results
from ..charts.seeds import seed_frame, seed_marks
from ..components import address, widgets

CLAIMS_EXPLAINED = (
    "A claim holds when every seed of the config supports it, and fails when one refutes it. "
    "Published figures are their source's, and were not measured here. A published claim is judged "
    "only on a run as long as its source's."
)

_VERDICT_COLOURS = {"holds": "blue", "fails": "orange"}
_LATEST_RUNS = 1000


def pulse(connection: Connection) -> object:
    """How the study in the address stands, so that the rest of the lab causes no redrawing."""
    if (name := st.query_params.get("study")) is None:
        return overview.activity(connection)
    return overview.progress(connection, 1, name), len(studies.names(connection))


def pick(connection: Connection, experiment: str) -> Review | None:
    """The chosen config of the chosen study; None, with the reason shown, if it has no results."""
    if not (names := lookup.studies_of(connection, experiment)):
        source = " --set env=Pendulum-v1" if experiment == "open-loop" else ""
        widgets.nothing_yet(
            f"No {experiment} run is stored.", f"worldlab run {experiment} --preset quick{source}"
        )
        return None
    left, right = st.columns([1, 2])
    with left:
        study = address.choose("Study", "study", names)
    found = study_results.latest(connection, study, _LATEST_RUNS, st.query_params.get("config", ""))
    options = {v.config_hash[:12]: v for v in found if v.keys["experiment"] == experiment}
    if not options:
        st.info(f"None of the study's latest {_LATEST_RUNS:,} runs is of this experiment.")
        return None
    named = {key[:12]: name or "the only one" for key, name in full_names(found).items()}
    with right:
        key = address.choose("Config", "config", list(options), named.__getitem__)
    (chosen,) = reviewed(connection, [options[key]], found)
    variant = chosen.variant

    finished = len(variant.seeds("counted"))
    words = " · ".join(filter(None, [variant.keys["dataset"], count(finished, "seed")]))
    st.markdown(widgets.marked(words, synthetic=variant.synthetic))
    for sentence in caveats([variant]):
        st.warning(escape_markdown(sentence))
    return chosen if finished else None


def reviewed(
    connection: Connection, variants: Sequence[Variant], study: Sequence[Variant]
) -> list[Review]:
    """The results, headlines and verdicts of some of a study's variants."""
    loaded = study_results.with_results(connection, variants)
    return study_results.reviewed(connection, loaded, study)


def figures(chosen: Review, wanted: Mapping[str, tuple[str, str, str]]) -> None:
    """Up to four headlines: (method, metric, explanation) by a title that may name {settings}."""
    for column, (title, (method, metric, meaning)) in zip(
        st.columns(4), wanted.items(), strict=False
    ):
        texts = [
            " ".join(filter(None, [*labels.estimate(summarise([sample])), sample.ground]))
            for sample in chosen.headlines
            if (sample["method"], sample["metric"], sample["condition"]) == (method, metric, "")
        ]
        column.metric(
            title.format_map(chosen.variant.config),
            "; ".join(texts) or "not measured",
            help=f"{meaning} Mean ± standard deviation over seeds.",
        )


def claims(chosen: Review) -> None:
    """Each claim's verdict and evidence, and the published figure if there is one."""
    widgets.section("Claims", CLAIMS_EXPLAINED)
    claims_table(chosen)


def claims_table(chosen: Review) -> None:
    """The table of claims without a heading, and under it that of the controls."""
    _judgements(chosen.findings)
    if chosen.controls:
        st.caption("Controls, which are meant to fail, and show that the test can tell.")
        _judgements(chosen.controls)


def _judgements(judgements: Sequence[Judgement]) -> None:
    rows = [
        {
            "verdict": badge(each.verdict),
            "claim": escape_markdown(each.statement),
            "measured": escape_markdown(each.evidence),
            "published": escape_markdown(each.published),
        }
        for each in judgements
    ]
    table = pd.DataFrame(rows)
    if rows:
        st.table(table.loc[:, (table != "").any()], border="horizontal", hide_index=True)


def badge(verdict: str, number: int | None = None) -> str:
    """A verdict, or a count of them, as Markdown."""
    colour = _VERDICT_COLOURS.get(verdict, "gray")
    return f":{colour}-badge[{verdict}{f': {number}' if number else ''}]"


def results(variant: Variant, **match: Any) -> pd.DataFrame:
    """The variant's results that have these values, as the charts of seeds take them."""
    kept = variant.keeping(lambda row: all(row[key] == value for key, value in match.items()))
    return seed_frame(samples([kept]))


def unit_results(connection: Connection, variant: Variant, **match: Any) -> pd.DataFrame:
    """The variant's results for single units that have these values."""
    (found,) = study_results.with_results(connection, [variant], units=True, **match)
    return pd.DataFrame([row | {"label": labels.method(row)} for row in found.results])


def config(variant: Variant, model: type[C]) -> C:
    """The config as its experiment reads it."""
    return validate(model, variant.config)


def ordered(results: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """The rows of these methods, in this order."""
    return pd.concat(results[results["method"] == method] for method in methods)


def labelled(variant: Variant, methods: Sequence[str]) -> dict[str, str]:
    """Each of these methods, in order, with its name as it is shown: an oracle's says so."""
    oracles = {row["method"] for row in variant.results if row["oracle"]}
    return {name: labels.method({"method": name, "oracle": name in oracles}) for name in methods}


def greyed(variant: Variant, methods: Sequence[str]) -> dict[str, bool]:
    """The name of each of these methods as it is shown, and whether it is an oracle's."""
    oracles = {row["method"] for row in variant.results if row["oracle"]}
    return {label: name in oracles for name, label in labelled(variant, methods).items()}


def with_own(variant: Variant, methods: Sequence[str]) -> list[str]:
    """These methods, and the user's model if the config has one."""
    own = variant.config.get("model")
    return [*methods, *([validate(Model, own).method] if own else [])]


def marks(
    rows: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    variant: Variant,
    key: str,
    *,
    reference: tuple[float, str] | None = None,
    log: bool = False,
) -> None:
    """A chart with a mark for each seed, a row for each label, and a colour for each method."""
    source = labels.data_of([variant])
    drawn = seed_marks(rows, methods, axis, source, reference=reference, log=log)
    widgets.chart(drawn, key, rows["value"], log=log)


def across(
    connection: Connection, variant: Variant, keys: Sequence[str], **match: Any
) -> pd.DataFrame:
    """Results of the study's configs that differ from this one only in `keys`, a column each."""
    peers = study_results.peers(connection, variant, variant.config, keys)
    frames = (results(each, **match).assign(**{k: each.config[k] for k in keys}) for each in peers)
    return pd.concat(frames, ignore_index=True)


def pick_seed(results: pd.DataFrame) -> str:
    """The id of the run of a chosen seed."""
    runs = dict(zip(results["seed"], results["run_id"], strict=True))
    return str(runs[address.choose("Seed", "seed", sorted(runs, key=int))])


@st.cache_resource(max_entries=8, show_spinner=False)
def bundle(_connection: Connection, run_id: str, name: str) -> Bundle:
    """A finished run's artifact, which never changes."""
    return Bundle.from_bytes(lookup.artifact(_connection, run_id, name))
