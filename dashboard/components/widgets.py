"""Parts that several pages use. Users' text goes through `escape_markdown` or into a data frame."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests import spelling
from ...core.analysis.requests.shared import Request
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import render
from ...core.analysis.tables.grid import Grid
from ...core.analysis.tables.typeset import typeset
from ...core.basics.errors import InputError
from ...core.basics.formats import Bold, Underlined, escape_markdown
from ...core.basics.hashing import digest
from ...db.engine.database import UnavailableError
from .. import access, visit
from ..drawing import export, on_page
from . import address

FILTER_HELP = (
    "Any setting, score or column, with <, <=, >, >=, =, !=, ~ (contains) or in (a, b), joined by "
    "'and' and 'or'. A curve gives last(NAME), min(NAME) and max(NAME)."
)

_FORMATS = {"csv": ("CSV", "csv"), "markdown": ("Markdown", "md"), "latex": ("LaTeX", "tex")}
_ICON = ":material/download:"
_MOST_NOTED = 1500
_STARS: dict[type, str] = {Bold: " ★", Underlined: " ☆"}


def begin(title: str) -> None:
    """Start a page. What its charts' exports say of themselves begins with its title."""
    announce()
    address.choices().clear()
    st.session_state["page title"], st.session_state["page choices"] = title, None
    st.session_state["tables drawn"] = 0


def section(title: str, explanation: str = "", *, about: Sequence[str] = ()) -> None:
    """A heading, and how to read what follows.

    An export names the choices above the first section and those in its own. `about` has the
    labels of any others that bear on this section.
    """
    state, choices = st.session_state, address.choices()
    if state["page choices"] is None:
        state["page choices"] = list(choices)
    for label in set(choices) - {*state["page choices"], *about}:
        del choices[label]
    st.subheader(title, anchor=False)
    if explanation:
        st.caption(escape_markdown(explanation))


@contextmanager
def refusals() -> Iterator[None]:
    """A mistake in the input ends the block with a sentence, and the page goes on."""
    try:
        yield
    except InputError as error:
        st.error(escape_markdown(str(error)))


def act(work: Callable[[Connection], str], place: str) -> None:
    """`attempt`, as a button's callback."""
    attempt(work, place)


def attempt(work: Callable[[Connection], str], place: str) -> bool:
    """Change the database, and say what `work` says that it did. If not, see `last_refusal`."""
    with remembered_refusals(place):
        with access.write() as connection:
            said = work(connection)
        st.session_state["news"] = (said, None)
        return True
    return False


def delete_button(label: str, what: str, work: Callable[[Connection], str], place: str) -> bool:
    """A button that asks first, for something that no bin keeps. Gives whether it was clicked."""
    with st.popover(label, key=f"ask about {what}"):
        st.text(f"This deletes {what} for the whole lab, and cannot be undone.")
        key = f"delete {what}"
        return st.button("Delete it", key, on_click=act, args=(work, place), type="primary")


@contextmanager
def remembered_refusals(place: str) -> Iterator[None]:
    """A mistake in the input ends the block, and is kept for `last_refusal` to show."""
    st.session_state["refused"] = {}
    try:
        yield
    except UnavailableError as error:  # which is no mistake, and must not outlast the outage
        st.session_state["news"] = (str(error), ":material/error:")
    except InputError as error:
        st.session_state["refused"] = {place: (address.current(), str(error))}


def announce() -> None:
    """Say once what came of an action. A fragment's callback may not, and a rerun would lose it."""
    if news := st.session_state.pop("news", None):
        st.toast(escape_markdown(news[0]), icon=news[1], duration="long")


def last_refusal(place: str) -> None:
    """Why the last action was refused, if it was at this `place`. A redraw does not clear it."""
    announce()
    view, reason = st.session_state.get("refused", {}).get(place, (None, ""))
    slot = st.empty()
    if view and view == address.current():
        slot.error(escape_markdown(reason))


def marked(words: str, *, synthetic: bool) -> str:
    """Some words as Markdown, with a badge after them if they are about synthetic data."""
    return escape_markdown(words) + (" :violet-badge[Synthetic data]" if synthetic else "")


def nothing_yet(sentence: str, command: str) -> None:
    """An empty page, and the command that fills it."""
    st.info(f"{sentence} To fill this page, run `{command}`.")


def no_runs() -> None:
    """The page of a database that has none."""
    nothing_yet("No run is stored.", "worldlab demo")


def height(rows: Sized, most: int = 14) -> Any:
    """All of a short table, and a window on a long one."""
    return "content" if len(rows) <= most else 35 * most + 55


def unsortable(frame: pd.DataFrame, **options: Any) -> None:
    """A table whose headings do not sort it. The browser would order its numbers as text.

    Streamlit has no switch for that, but does not sort a table whose columns can be selected.
    """
    st.session_state["tables drawn"] += 1
    # The browser measures a table's columns once for each key.
    lengths = [max(map(len, map(str, cells)), default=0) for _, cells in frame.head(100).items()]
    looks = digest([str(list(frame)), str(options.get("column_config")), lengths])
    key = f"table {st.session_state['tables drawn']} {looks}"
    shown = {"height": height(frame), "key": key} | options
    st.dataframe(
        frame,
        hide_index=True,
        placeholder="",
        on_select="rerun",
        selection_mode="single-column",
        **shown,
    )


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], **options: Any) -> None:
    """Show the named columns of some rows."""
    unsortable(pd.DataFrame(list(rows), columns=list(columns)), **options)


def pairs(values: Mapping[str, str]) -> None:
    """Show names beside their values."""
    rows = [{"name": name, "value": value} for name, value in values.items()]
    table(rows, ["name", "value"], height=height(rows, 22))


def cells(columns: Sequence[str], rows: Sequence[Sequence[str]], key: str, most: int = 14) -> None:
    """Text under headings that need not differ."""
    headings = {str(index): name for index, name in enumerate(columns)}
    frame = pd.DataFrame(rows, columns=list(headings))
    with st.container(key=key):
        unsortable(frame, column_config=headings, height=height(rows, most))


def grid(shown: Grid, name: str, request: TableRequest | None, most: int = 14) -> None:
    """A table over seeds, with its notes, its downloads, and the command that makes it."""
    columns, rows = render.flat(table := typeset(shown))
    if above := " · ".join(filter(None, [shown.request.caption, table.title])):
        st.caption(escape_markdown(above))
    starred = [[c + _STARS.get(type(c), "") for c in row] for row in rows]
    cells(columns, starred, name, most)
    notes([spelling.for_a_page(n) if isinstance(n, labels.Aside) else n for n in shown.notes])
    with st.container(horizontal=True, vertical_alignment="center"):
        downloads(partial(render.write, shown), name)
        if request:
            command(request, name)


def notes(sentences: Sequence[str]) -> None:
    """The first few short notes, and the rest folded away."""
    every = [escape_markdown(textwrap.shorten(note, _MOST_NOTED)) for note in sentences]
    brief = [note for note in every if len(note) < 200][:5]
    st.caption("  \n".join(brief))
    if rest := [note for note in every if note not in brief]:
        with st.expander(f"More notes on how these differ: {len(rest):,}"):
            st.caption("\n\n".join(rest[:30]))


def downloads(write: Callable[[str], str], name: str) -> None:
    """A download button for each format. The text is made only when one is clicked."""
    for form, (label, suffix) in _FORMATS.items():
        file = f"{name}.{suffix}"
        st.download_button(
            label, partial(write, form), file, key=file, on_click="ignore", icon=_ICON
        )


def command(request: Request | str, key: str) -> None:
    """The command that makes a table or a chart, and if it has one, its entry for a paper file."""
    with st.popover(":small[:gray[Command]]", type="tertiary"), st.container(key=f"command-{key}"):
        words = request if isinstance(request, str) else spelling.command(request)
        st.code(words, "bash", wrap_lines=True)
        if isinstance(request, Request):
            st.caption("Or in a paper file:")
            st.code(spelling.entry(request), "toml", wrap_lines=True)


def plot(drawn: on_page.PageChart, key: str, *, offered: bool = True, **options: Any) -> None:
    """A chart that was drawn from a request, which is `offered` as its command. See `chart`."""
    chart(drawn.chart, key, drawn.values, request=drawn.request if offered else None, **options)


def chart(
    drawn: export.Chart,
    key: str,
    values: Any = (),
    *,
    request: Request | str | None = None,
    opens: on_page.Opens | None = None,
    legend: bool = True,
    about: str = "",
) -> None:
    """A chart, its export, and a warning if some of the `values` behind it cannot be drawn.

    `opens` gives the address that a click on a unit's mark leads to. `about` is for the export.
    """
    chosen = [f"{label.lower()}: {text}" for label, text in address.choices().items()]
    chosen += [f"filter: {text}" for text in visit.get_all("where")]
    said = " · ".join(filter(None, [st.session_state["page title"], *chosen, about]))
    omitted = labels.not_drawn(values)
    with st.container(key=key, gap=None):
        st.vega_lite_chart(spec=on_page.spec(drawn, opens, legend=legend), width="stretch")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.download_button(
                ":small[:gray[Export]]",
                partial(export.archive, drawn, f"{said}. {omitted}" if omitted else said),
                f"{key}.zip",
                key=f"export {key}",
                help="SVG, PDF and PNG, with the data that is drawn as CSV.",
                on_click="ignore",
                type="tertiary",
            )
            if request:
                command(request, key)
    if omitted:
        st.warning(omitted)
