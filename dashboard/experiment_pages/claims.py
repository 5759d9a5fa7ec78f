"""Claims on a page: as a table, as a board of several configs, and as an answer in a sentence."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import streamlit as st

from ...core.analysis import labels
from ...core.analysis.card import about_the_model
from ...core.analysis.evaluations import model_name, on_card
from ...core.analysis.summary import Sample, summarise
from ...core.analysis.verdicts import Review
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.contract.claims import Judgement
from ..components import address, widgets
from . import links

EXPLAINED = (
    "A claim holds when every seed of the config supports it, and fails when one refutes it. "
    "Published figures are their source's, and were not measured here. A published claim is judged "
    "only on a run as long as its source's."
)

_COLOURS = {"holds": "blue", "fails": "orange"}


def show(chosen: Review) -> None:
    """Each claim's verdict and evidence, and the published figure if there is one."""
    if chosen.judgements:
        widgets.section("Claims", EXPLAINED)
        table(chosen)


def table(chosen: Review) -> None:
    """The claims about the user's model, then the others, then the controls."""
    if own := of_the_model(chosen):
        st.caption("About your model.")
        listed(own)
    if (others := [each for each in chosen.findings if each not in own]) and own:
        st.caption("About the built-in methods.")
    listed(others)
    if chosen.controls:
        st.caption("Controls, which are meant to fail, and show that the test can tell.")
        listed(chosen.controls)


def board(reviews: Sequence[Review], *, with_study: bool, opened: bool) -> None:
    """A line for each config with the count of each verdict, which unfolds to its claims."""
    for each in (each for each in reviews if each.judgements):
        keys = each.variant.keys
        about = [keys["study"]] if with_study else []
        if not (with_study and keys["experiment"] in keys["study"]):
            about.append(keys["experiment"])
        about += [*_telling_apart(each), labels.data_of([each.variant])]
        title = escape_markdown(" · ".join(filter(None, about)))
        tally = Counter(claim.verdict for claim in each.judgements)
        marks = " ".join(badge(verdict, tally[verdict]) for verdict in sorted(tally))
        with st.expander(f"{title} {marks}", expanded=opened):
            st.markdown(address.markdown("Its charts →", links.of_config(each.variant)))
            table(each)


def badge(verdict: str, number: int | None = None) -> str:
    """A verdict, or a count of them, as Markdown."""
    return f":{_COLOURS.get(verdict, 'gray')}-badge[{verdict}{f': {number}' if number else ''}]"


def of_the_model(chosen: Review) -> list[Judgement]:
    """The claims that are about the user's model, if the config has one."""
    if chosen.variant.config.get("model") and not chosen.outdated:
        with suppress(InputError):
            return about_the_model(chosen)
    return []


def answer(chosen: Review) -> str:
    """The leading result and how the claims came out. With a user's model, it is about that."""
    if chosen.outdated:
        return "Another version of the experiment made these runs, so no claim is judged on them."
    own = of_the_model(chosen)
    parts = [_leading_result(chosen), _tally(own or chosen.findings, bool(own))]
    sentence = "; ".join(filter(None, parts))
    return sentence and f"In this study, {sentence}."


def _telling_apart(chosen: Review) -> list[str]:
    """A config's settings, or else its model's name. An oracle is always named, and marked."""
    name = model_name(chosen.variant) or ""
    methods = {row["method"].partition("/")[0] for row in chosen.variant.results if row["oracle"]}
    if name in methods:
        return [labels.method({"method": name, "oracle": True}), chosen.label]
    return [chosen.label or name]


def leading(chosen: Review) -> list[Sample]:
    """The headlines on test data: the user's model's, if any.

    Each metric is at the level that the report card shows, or else at its furthest.
    """
    found = [each for each in chosen.headlines if each["split"] == "test"]
    name = model_name(chosen.variant)
    found = [each for each in found if each["method"].partition("/")[0] == name] or found
    judged = []
    with suppress(InputError):  # a config of another version
        judged = [each.level for each in on_card(chosen.variant)[:1] if each.level] if name else []
    in_order = sorted(found, key=lambda each: (each["level"] in judged, each["level"] or 0))
    levels = {each["metric"]: each["level"] for each in in_order}
    return [each for each in found if each["level"] == levels[each["metric"]]]


def _leading_result(chosen: Review) -> str:
    """The first leading metric: of the user's model, or else of the best method."""
    found = leading(chosen)
    if not (found := [each for each in found if not each.oracle] or found):
        return ""
    alike = [s for s in found if all(s[key] == found[0][key] for key in ("metric", "condition"))]
    better = alike[0].rows[0]["better"]
    if len(alike) > 1 and not better:
        return ""

    def badness(sample: Sample) -> float:
        value = summarise([sample]).value * (1 if better == "lower" else -1)
        return value if value == value else float("inf")

    row = (best := min(alike, key=badness)).rows[0]
    what = labels.metric_at(row)
    value = " ".join(filter(None, labels.estimate(summarise([best]))))
    if len(alike) == 1 or row["method"].partition("/")[0] == model_name(chosen.variant):
        return f"the {what} of {labels.method(row)} is {value}"
    return f"{labels.method(row)} has the best {what}, {value}"


def _tally(judgements: Sequence[Judgement], of_model: bool) -> str:
    whose = " about your model" if of_model else ""
    held, failed = ([j for j in judgements if j.verdict == each] for each in ("holds", "fails"))
    if len(judgements) <= 1:
        verdicts = {"too short to judge": "cannot be judged on so short a run"}
        return "".join(
            f"the claim “{each.statement}” {verdicts.get(each.verdict, each.verdict)}"
            for each in judgements
        )
    if len(held) == len(judgements):
        return f"all {len(held)} claims{whose} hold"
    parts = [f"of {count(len(judgements), 'claim')}{whose}, {len(held)} held"]
    if unjudged := len(judgements) - len(held) - len(failed):
        parts.append(f"{unjudged} could not be judged")
    if failed:
        among = "" if len(failed) == 1 else "among them "
        parts.append(f"{len(failed)} failed: {among}“{failed[0].statement}”")
    return ", ".join(parts[:-1]) + " and " + parts[-1]


def listed(judgements: Sequence[Judgement]) -> None:
    """A row for each claim, with its verdict and evidence."""
    rows = [
        {
            "verdict": badge(each.verdict),
            "claim": escape_markdown(each.statement),
            "measured": escape_markdown(each.evidence),
            "published": escape_markdown(each.published),
        }
        for each in judgements
    ]
    frame = pd.DataFrame(rows)
    if rows:
        st.table(frame.loc[:, (frame != "").any()], border="horizontal", hide_index=True)
