"""Links, and the controls whose choices stand in the address. `visit` keeps those choices."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import urlencode

import streamlit as st

from ...core.basics.formats import escape_markdown
from .. import visit
from ..visit import keep as keep

T = TypeVar("T")


def of(path: str, **values: str | Sequence[str]) -> str:
    """A page's relative address."""
    return f"{path}?{urlencode(values, doseq=True)}"


def current() -> str:
    """The address of the page that is being drawn."""
    visit.catch_up()
    return f"{visit.now().path}?{urlencode(visit.now().public, doseq=True)}"


def markdown(label: str, to: str) -> str:
    """A link to an address, as Markdown."""
    return f"[{escape_markdown(label)}]({to})"


def link(label: str, path: str, **values: str | Sequence[str]) -> None:
    """Show a link to another page."""
    st.markdown(markdown(f"{label} →", of(path, **values)), width="content")


def choose(label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str) -> T:
    """A select box. Its choice is written out even if it is the first, which may change."""
    values = [str(option) for option in options]
    asked = _fitting(label, visit.get_all(key)[-1:], values)
    index = values.index(asked[0]) if asked else 0
    if not asked or (index == 0 and visit.now().untouched):
        visit.now().defaults.add(key)
    # No study is a choice too, since without one the study that was last chosen would follow.
    visit.keep(key, [values[index]] if values[index] or key == "study" else [])
    shown = [name(option) for option in options]
    # The browser answers with a label, so no two may be the same.
    if len(set(shown)) < len(shown):
        shown = [f"{text} ({place})" for place, text in enumerate(shown, 1)]
    changes = {text: {key: [value]} for text, value in zip(shown, values, strict=True)}
    box = visit.control(f"{key} {label}", shown[index], lambda text: changes.get(text, {}))
    st.selectbox(label, shown, index, key=box.key)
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
    asked = visit.get("study")
    if not visit.get_all("study"):
        followed = state.get("followed study") if follow else None
        # Written out even if it is blank, so that Back finds this view whatever is chosen later.
        state["offered study"] = followed if followed in options else options[0]
        visit.keep("study", [state["offered study"]])
    elif asked != state.get("offered study") and asked in options and (asked or follow):
        state["followed study"], state["offered study"] = asked, None
    return choose("Study", "study", options, lambda name: name or blank or "")


def several(
    label: str, key: str, options: Sequence[str], blank: str, *, free: bool = False
) -> list[str]:
    """A box for choosing any number of options. With `free`, others may be typed in."""
    asked = list(dict.fromkeys(filter(None, visit.get_all(key))))
    every = list(dict.fromkeys([*options, *(asked if free else ())]))
    visit.keep(key, chosen := _fitting(label, asked, every))
    box = visit.control(key, chosen, lambda picked: {key: picked})
    st.multiselect(label, every, chosen, placeholder=blank, accept_new_options=free, key=box.key)
    return list(chosen)


def text(label: str, key: str, example: str = "", help: str | None = None) -> str:
    """A box for one line of text."""
    box = visit.control(key, visit.get(key), lambda typed: {key: [typed] if typed else []})
    st.text_input(label, box.first, placeholder=example, help=help, key=box.key)
    return visit.get(key)


def flag(label: str, key: str, help: str | None = None) -> bool:
    """A switch that is off at first."""
    is_on = visit.get(key).lower() == "true"
    visit.keep(key, ["true"] if is_on else [])
    switch = visit.control(key, is_on, lambda on: {key: ["true"] if on else []})
    st.toggle(label, switch.first, help=help, key=switch.key)
    return is_on


def number(label: str, key: str, low: float, high: float, usual: float, step: float) -> float:
    """A slider."""
    try:
        asked = float(visit.get(key))
    except ValueError:
        asked = None
    if asked is None or not low <= asked <= high:
        visit.keep(key, [])
        asked = usual
    slider = visit.control(key, asked, lambda value: {key: [str(value).removesuffix(".0")]})
    st.slider(label, low, high, slider.first, step, key=slider.key)
    return asked


def tabs(key: str, bodies: Mapping[str, Callable[[], None]]) -> None:
    """Tabs, of which only the open one is worked out."""
    names = list(bodies)
    visit.keep(key, asked := _fitting("Tab", visit.get_all(key)[-1:], names))
    opened = (asked or names)[0]
    row = visit.control(key, opened, lambda name: {key: [name]})
    with st.tabs(names, default=row.first, key=row.key, on_change="rerun")[names.index(opened)]:
        bodies[opened]()


def page_number(reset_by: Callable[[str], bool] = lambda key: key != "run") -> int:
    """The chosen page of a list, from 0. It is `reset_by` an input to some keys."""
    visit.now().cleared_by["page"] = reset_by
    asked = visit.get("page")
    return max(int(asked), 1) - 1 if asked.isdecimal() and len(asked) < 10 else 0


def turn_pages(number: int, more: bool) -> None:
    """Buttons for the pages before and after."""
    if number or more:
        st.button("Previous", on_click=keep, args=("page", [str(number)]), disabled=not number)
        st.button("Next", on_click=keep, args=("page", [str(number + 2)]), disabled=not more)


def _fitting(label: str, asked: list[str], options: Sequence[str]) -> list[str]:
    """Those that are options. A choice may go stale unremarked, but not one from a link."""
    if (
        absent := [each for each in asked if each and each not in options]
    ) and visit.now().untouched:
        said = f"The link asks for {label.lower()} {', '.join(absent)}, which is not here."
        st.warning(escape_markdown(said))
    return [each for each in asked if each in options]
