"""The head of an experiment's page: its question, a choice of study and config, and the answer."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import streamlit as st
from sqlalchemy import Connection
from streamlit.delta_generator import DeltaGenerator

from ...core.analysis import labels
from ...core.analysis.evaluations import model_name
from ...core.analysis.variants import Variant, caveats, differing, names
from ...core.analysis.verdicts import Review
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.experiments import registry
from ...db.read import lookup, study_results
from ...db.reviews import reviewed
from .. import visit
from ..components import address, refresh, widgets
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
        quick = " --preset quick" if experiment in registry.BUILT_IN else ""
        widgets.nothing_yet(f"No {experiment} run is stored.", f"worldlab run {experiment}{quick}")
        return None
    left, right = st.columns([1, 2])
    with left:
        study = address.study(studies)
    refresh.on_studies([study])
    found = study_results.latest(connection, study, _LATEST_RUNS, visit.get("config"))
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
    try:
        place.markdown(f"**{escape_markdown(registry.load(experiment, config).question)}**")
    except InputError as error:
        if experiment in registry.names():  # it is installed, and broken
            place.warning(escape_markdown(str(error)))


def _queued_at(variant: Variant) -> float:
    return float(max(run["created_at"] for run in variant.runs))


def _named(connection: Connection, variants: Sequence[Variant]) -> dict[Variant, str]:
    """Each config by its model, what else tells it from the others, and when it was last queued."""
    keys = [key for key in differing(variants) if key not in ("config", "model.name")]
    oracles = lookup.oracles(connection, [each.runs[-1]["id"] for each in variants])
    found = {}
    for each, settings in names(variants, keys, short=True).items():
        own = filter(None, [model_name(each)])
        model = [labels.method({"method": name, "oracle": name in oracles}) for name in own]
        queued = datetime.fromtimestamp(_queued_at(each), UTC)
        parts = [*model, settings, f"{queued:%Y-%m-%d %H:%M} UTC", each.config_hash[:8]]
        found[each] = " · ".join(filter(None, parts))
    return found
