"""Inputs whose values stand in the address, so that a link or Back shows the same view.

The address is the only record of a choice. Streamlit's own binding of a widget to it is not used,
since that carries values from one page to the next.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from ...core.basics.formats import escape_markdown
from ...core.basics.hashing import digest

T = TypeVar("T")

_MOST_REMEMBERED = 50


def of(path: str, **values: str | Sequence[str]) -> str:
    """A page's relative address."""
    return f"{path}?{urlencode(values, doseq=True)}"


def current(path: str) -> str:
    """The address of the page that is being drawn."""
    catch_up()
    return of(path, **_values())


def catch_up() -> None:
    """Restore what was last written to the address, if the browser has sent an earlier one.

    It sends its address with every input, and that is out of date until our answer to the input
    before has arrived. Only a link or Back may return to an earlier address.
    """
    context = get_script_run_ctx()
    assert context
    now = (context.page_script_hash, _values())
    written = st.session_state.setdefault("addresses", [now])
    if now == written[-1]:
        return
    if now in written and not context.is_history_navigation:
        st.query_params.from_dict(written[-1][1])
    else:
        written[:] = [now]


def markdown(label: str, to: str) -> str:
    """A link to an address, as Markdown."""
    return f"[{escape_markdown(label)}]({to})"


def link(label: str, path: str, **values: str | Sequence[str]) -> None:
    """Show a link to another page."""
    st.markdown(markdown(f"{label} →", of(path, **values)), width="content")


def choose(label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str) -> T:
    """A select box. Its choice is written out even if it is the first, which may change."""
    values = [str(option) for option in options]
    asked = st.query_params.get(key)
    # A choice of our own goes stale when an earlier box changes; one from a link deserves a word.
    if asked not in (None, *values, st.session_state.get(f"chosen {key}")):
        st.warning(
            escape_markdown(f"The link asks for {label.lower()} {asked}, which is not here.")
        )
    shown = [name(option) for option in options]
    # The browser answers with a label, so no two may be the same.
    if len(set(shown)) < len(shown):
        shown = [f"{text} ({place})" for place, text in enumerate(shown, 1)]
    widget = f"{key} {digest([asked, values, shown])}"

    def remember() -> None:
        keep(key, [values[st.session_state[widget]]])

    start = values.index(asked) if asked in values else 0
    index = st.selectbox(
        label, range(len(options)), start, shown.__getitem__, key=widget, on_change=remember
    )
    st.session_state[f"chosen {key}"] = values[index]
    if values[index] or asked:
        keep(key, [values[index]])
    choices()[label] = shown[index]
    return options[index]


def choices() -> dict[str, str]:
    """What the select boxes that have been drawn so far show, by label."""
    return st.session_state.setdefault("choices", {})


def optional(label: str, key: str, options: Sequence[str], blank: str = "All") -> str | None:
    """A select box whose first choice is none."""
    return choose(label, key, ["", *options], lambda value: value or blank) or None


def study(names: Sequence[str], blank: str | None = None, *, follow: bool = True) -> str:
    """The box for a study. Unless the address names one, it opens on the one last chosen.

    With `blank`, it also offers no study under that name, and then gives ''. Without `follow`,
    it opens on that.
    """
    state, options = st.session_state, list(names) if blank is None else ["", *names]
    asked = st.query_params.get("study")
    if asked is None:
        followed = state.get("followed study") if follow else None
        # Written out even if it is blank, so that Back finds this view whatever is chosen later.
        state["offered study"] = followed if followed in options else options[0]
        keep("study", [state["offered study"]])
    elif asked != state.get("offered study") and asked in options and (asked or follow):
        state["followed study"], state["offered study"] = asked, None
    return choose("Study", "study", options, lambda name: name or blank or "")


def several(
    label: str, key: str, options: Sequence[str], blank: str, *, free: bool = False
) -> list[str]:
    """A box for choosing any number of options. With `free`, others may be typed in."""
    asked = list(dict.fromkeys(filter(None, st.query_params.get_all(key))))
    every = list(dict.fromkeys([*options, *asked]))
    kept = _kept(key, asked, list)
    return st.multiselect(label, every, placeholder=blank, accept_new_options=free, **kept)


def text(label: str, key: str, example: str = "", help: str | None = None) -> str:
    """A box for one line of text."""
    kept = _kept(key, st.query_params.get(key, ""), lambda typed: [typed] if typed else [])
    return st.text_input(label, placeholder=example, help=help, **kept)


def flag(label: str, key: str, help: str | None = None) -> bool:
    """A switch that is off at first."""
    asked = st.query_params.get(key, "").lower() == "true"
    return st.toggle(label, help=help, **_kept(key, asked, lambda on: ["true"] if on else []))


def number(label: str, key: str, low: float, high: float, usual: float, step: float) -> float:
    """A slider."""
    try:
        asked = float(st.query_params.get(key, usual))
    except ValueError:
        asked = usual
    kept = _kept(key, asked if low <= asked <= high else usual, lambda value: [f"{value:g}"])
    return st.slider(label, low, high, step=step, **kept)


def tabs(key: str, bodies: Mapping[str, Callable[[], None]]) -> None:
    """Tabs, of which only the open one is worked out."""
    names, asked = list(bodies), st.query_params.get(key)
    kept = _kept(key, asked if asked in names else names[0], lambda name: [name])
    for tab, body in zip(st.tabs(names, **kept), bodies.values(), strict=True):
        if tab.open:
            with tab:
                body()


def keep(key: str, values: list[str]) -> None:
    """Write a value into the address, or with no values take it out."""
    catch_up()
    if st.query_params.get_all(key) == values:
        return
    written = st.session_state["addresses"]
    if values:
        st.query_params[key] = values
    else:
        del st.query_params[key]
    written[:] = [*written[-_MOST_REMEMBERED:], (written[-1][0], _values())]


def page_number() -> int:
    """The chosen page of a list, from 0. Changing any other input goes back to the first."""
    asked = st.query_params.get("page", "1")
    others = {k: st.query_params.get_all(k) for k in st.query_params if k not in ("page", "run")}
    before = st.session_state.get("paged", (None, others))
    if before[0] == asked and before[1] != others:
        keep("page", [])
        asked = "1"
    st.session_state["paged"] = (asked, others)
    return max(int(asked), 1) - 1 if asked.isdecimal() and len(asked) < 10 else 0


def turn_pages(number: int, more: bool) -> None:
    """Buttons for the pages before and after."""
    if number or more:
        st.button("Previous", on_click=keep, args=("page", [str(number)]), disabled=not number)
        st.button("Next", on_click=keep, args=("page", [str(number + 2)]), disabled=not more)


def _values() -> dict[str, list[str]]:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def _kept(key: str, asked: Any, written: Callable[[Any], list[str]]) -> dict[str, Any]:
    """The arguments that make a widget show the address's value, and write its own there."""
    widget = f"address {key}"
    # Only when it differs, or a redraw would undo what is being typed.
    if widget not in st.session_state or st.session_state[widget] != asked:
        st.session_state[widget] = asked
    return {"key": widget, "on_change": lambda: keep(key, written(st.session_state[widget]))}
