"""Inputs whose values stand in the address, so that a link shows a colleague the same view."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

import pandas as pd
import streamlit as st

from ...core.basics.formats import escape_markdown
from ...core.basics.hashing import digest

T = TypeVar("T")


def register(page: T, path: str) -> T:
    """Make a page known to `link`."""
    st.session_state[f"page {path}"] = page
    return page


def link(label: str, path: str, **values: str | list[str]) -> None:
    """Show a link to another page, which opens in the same tab."""
    page = st.session_state[f"page {path}"]
    st.page_link(page, label=label, icon=":material/arrow_forward:", query_params=values)


def of(path: str, **values: str) -> str:
    """A page's relative address."""
    return f"{path}?{urlencode(values)}"


def choose(label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str) -> T:
    """A select box. Its choice is written out even if it is the first, which may change."""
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
    st.session_state[f"chosen {key}"] = values[index]
    keep(key, [values[index]] if values[index] else [])
    return options[index]


def optional(label: str, key: str, options: Sequence[str], blank: str = "All") -> str | None:
    """A select box whose first choice is none."""
    return choose(label, key, ["", *options], lambda value: value or blank) or None


def several(
    label: str, key: str, options: Sequence[str], blank: str, *, free: bool = False
) -> list[str]:
    """A box for choosing any number of options. With `free`, others may be typed in."""
    every = list(dict.fromkeys([*options, *filter(None, st.query_params.get_all(key))]))
    return st.multiselect(
        label, every, key=key, placeholder=blank, accept_new_options=free, bind="query-params"
    )


def text(label: str, key: str, example: str = "", help: str | None = None) -> str:
    """A box for one line of text, kept in the address."""
    return st.text_input(label, key=key, placeholder=example, help=help, bind="query-params")


def flag(label: str, key: str, help: str | None = None) -> bool:
    """A switch that is off at first."""
    return st.toggle(label, key=key, help=help, bind="query-params")


def keep(key: str, values: list[str]) -> None:
    """Write a value that no input holds."""
    if st.query_params.get_all(key) != values:
        st.query_params.pop(key) if not values else st.query_params.update({key: values})


def pick_rows(frame: pd.DataFrame, ids: Sequence[str], **options: Any) -> list[str]:
    """A table with a box to tick in each row, and the ids that are ticked, on any of its pages.

    Streamlit remembers a row by its position, which means another run once a new one has arrived.
    """
    picked = st.query_params.get_all("run")
    widget = f"rows {digest([list(ids), st.session_state.get('cleared', 0)])}"

    def remember() -> None:
        ticked = [ids[row] for row in st.session_state[widget]["selection"]["rows"]]
        kept = [each for each in picked if each not in ids or each in ticked]
        keep("run", list(dict.fromkeys([*kept, *ticked])))

    st.container(key="rows").dataframe(
        frame,
        hide_index=True,
        placeholder="",
        key=widget,
        on_select=remember,
        selection_default={
            "selection": {"rows": [i for i, each in enumerate(ids) if each in picked]}
        },
        **options,
    )
    return picked


def clear_rows() -> None:
    """Untick every row of a table."""
    keep("run", [])
    st.session_state["cleared"] = st.session_state.get("cleared", 0) + 1


def page_number(of_what: object) -> int:
    """The chosen page, from 0. It goes back to the first when what is being paged changes."""
    if st.session_state.setdefault("paged", of_what) != of_what and "turned" in st.session_state:
        keep("page", [])
    st.session_state["paged"] = of_what
    asked = st.query_params.get("page", "1")
    st.session_state["turned"] = True
    return max(int(asked), 1) - 1 if asked.isdecimal() and len(asked) < 10 else 0


def turn_pages(number: int, more: bool) -> None:
    """Buttons for the pages before and after."""
    if number or more:
        st.button("Previous", on_click=keep, args=("page", [str(number)]), disabled=not number)
        st.button("Next", on_click=keep, args=("page", [str(number + 2)]), disabled=not more)
