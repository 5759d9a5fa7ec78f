"""What the experiments' pages share: picking a study and config, its figures and its claims."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pandas as pd
import streamlit as st
from sqlalchemy import Connection
from streamlit.delta_generator import DeltaGenerator

from ...core.analysis import labels
from ...core.analysis.summary import samples, summarise
from ...core.analysis.variants import Variant, caveats, differing, names
from ...core.analysis.verdicts import Review
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.experiments import registry
from ...core.numerics.arrays import Bundle
from ...core.settings.config import C, validate
from ...db.read import lookup, study_results
from ...db.reviews import reviews_of
from ..components import address, refresh, widgets
from ..drawing.declared import recipe
from ..drawing.marks.seeds import seed_frame, seed_marks
from . import claims

_LATEST_RUNS = 1000


def pick(connection: Connection, experiment: str) -> Review | None:
    """Ask the experiment's question, and answer it for the chosen config of the chosen study.

    Gives that config; or None, with the reason shown, if it has no results.
    """
    opening = st.container(key="opening")
    if not (studies := lookup.studies_of(connection, experiment)):
        refresh.on_lab()
        _question(opening, experiment)
        source = " --set env=Pendulum-v1" if experiment == "open-loop" else ""
        widgets.nothing_yet(
            f"No {experiment} run is stored.", f"worldlab run {experiment} --preset quick{source}"
        )
        return None
    left, right = st.columns([1, 2])
    with left:
        study = address.study(studies)
    refresh.on_studies([study])
    found = study_results.latest(connection, study, _LATEST_RUNS, st.query_params.get("config", ""))
    ours = [each for each in found if each.keys["experiment"] == experiment]
    # The newest come first, and those of one sweep stay in its order.
    ours.sort(key=lambda each: -_queued_at(each))
    if not (options := {each.address: each for each in ours}):
        st.info(f"None of the study's latest {_LATEST_RUNS:,} runs is of this experiment.")
        return None
    named = _named(connection, ours)
    with right:
        key = address.choose("Config", "config", list(options), lambda key: named[options[key]])
    (chosen,) = reviewed(connection, [options[key]], found)
    variant = chosen.variant

    finished = len(variant.seeds("counted"))
    _question(opening, experiment, variant.config)
    if finished and (answer := claims.answer(chosen)):
        opening.markdown(escape_markdown(answer))
    words = " · ".join(filter(None, [variant.keys["dataset"], count(finished, "seed")]))
    with st.container(horizontal=True):
        st.markdown(widgets.marked(words, synthetic=variant.synthetic), width="content")
        address.link("The whole study", "study", study=study)
    for sentence in caveats([variant]):
        st.warning(escape_markdown(sentence))
    return chosen if finished else None


def _question(place: DeltaGenerator, experiment: str, config: Iterable[str] = ()) -> None:
    with suppress(InputError):  # a script, or a plugin that is not installed here
        place.markdown(f"**{escape_markdown(registry.load(experiment, config).question)}**")


def _queued_at(variant: Variant) -> float:
    return float(max(run["created_at"] for run in variant.runs))


def _named(connection: Connection, variants: Sequence[Variant]) -> dict[Variant, str]:
    """Each config by its model, what else tells it from the others, and when it was last queued."""
    keys = [key for key in differing(variants) if key not in ("config", "model.name")]
    oracles = lookup.oracles(connection, [each.runs[-1]["id"] for each in variants])
    found = {}
    for each, settings in names(variants, keys, short=True).items():
        own = with_own(each, [])
        model = [labels.method({"method": name, "oracle": name in oracles}) for name in own]
        queued = datetime.fromtimestamp(_queued_at(each), UTC)
        parts = [*model, settings, f"{queued:%Y-%m-%d %H:%M} UTC", each.config_hash[:8]]
        found[each] = " · ".join(filter(None, parts))
    return found


def reviewed(
    connection: Connection, variants: Sequence[Variant], study: Sequence[Variant]
) -> list[Review]:
    """The results, headlines and verdicts of some of a study's variants."""
    loaded = study_results.with_results(connection, variants)
    return reviews_of(connection, loaded, study)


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
    return [*methods, *filter(None, [claims.model_name(variant)])]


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
    drawn = seed_marks(rows, methods, axis, source, reference=reference, log=log or None)
    widgets.chart(drawn, key, rows["value"], log=log, recipe=recipe(rows, log=log))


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
