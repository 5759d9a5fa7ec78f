"""Parts that several pages use. Users' text goes through `escape_markdown` or into a data frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

from worldlab.core.formats import escape_markdown
from worldlab.core.hashing import digest

T = TypeVar("T")


def choose(label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str) -> T:
    """A select box whose choice stands in the address as `key`, so that a link shows the same."""
    values = [str(option) for option in options]
    asked = st.query_params.get(key)
    # A choice of our own goes stale when an earlier box changes; one from a link deserves a word.
    if asked not in (None, *values, st.session_state.get(f"chosen {key}")):
        st.warning(
            escape_markdown(f"The link asks for {label.lower()} {asked}, which is not here.")
        )
    widget = f"{key} {digest([asked, values])}"

    def remember() -> None:
        st.query_params[key] = values[st.session_state[widget]]

    index = st.selectbox(
        label,
        range(len(options)),
        values.index(asked) if asked in values else 0,
        lambda position: name(options[position]),
        key=widget,
        on_change=remember,
    )
    st.query_params[key] = st.session_state[f"chosen {key}"] = values[index]
    return options[index]


def nothing_yet(sentence: str, command: str) -> None:
    """An empty page, and the command that fills it."""
    st.info(f"{sentence} To fill this page, run `{command}`.")


def section(title: str, explanation: str = "") -> None:
    """A heading, and how to read what follows."""
    st.subheader(title, anchor=False)
    if explanation:
        st.caption(escape_markdown(explanation))


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], **options: Any) -> None:
    """Those columns of some rows."""
    frame = pd.DataFrame(list(rows), columns=list(columns))
    st.dataframe(frame, hide_index=True, placeholder="", **options)


def pairs(values: Mapping[str, str]) -> None:
    """Names beside values."""
    table(
        [{"name": name, "value": value} for name, value in values.items()],
        ["name", "value"],
        height="content",
    )


def chart(
    drawn: alt.Chart | alt.LayerChart, key: str, values: Any = (), *, log: bool = False
) -> None:
    """A chart, and a warning if some of the `values` behind it cannot be drawn."""
    st.container(key=key).altair_chart(drawn, width="stretch")
    numbers = np.asarray(values, dtype=float)
    if diverged := int((~np.isfinite(numbers)).sum()):
        st.warning(
            f"Not drawn: {diverged:,} NaN or infinite values, and any mean that includes one."
        )
    if log and (zero := int((numbers[np.isfinite(numbers)] <= 0).sum())):
        st.warning(f"Not drawn: {zero:,} values of zero or less, which a log scale cannot show.")
