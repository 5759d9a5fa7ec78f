"""Parts that several pages use. Users' text goes through `escape_markdown` or into a data frame."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.tables import render
from ...core.analysis.tables.grid import Grid
from ...core.basics.errors import InputError
from ...core.basics.formats import Bold, escape_markdown
from .. import access
from ..charts import export

FILTER_HELP = (
    "Any setting, score or column, with <, <=, >, >=, =, !=, ~ (contains) or in (a, b), joined by "
    "'and' and 'or'. A curve gives last(NAME), min(NAME) and max(NAME)."
)

_FORMATS = {"csv": ("CSV", "csv"), "markdown": ("Markdown", "md"), "latex": ("LaTeX", "tex")}
_ICON = ":material/download:"
_MOST_NOTED = 1500


@contextmanager
def refusals() -> Iterator[None]:
    """A mistake in the input ends the block with a sentence, and the page goes on."""
    try:
        yield
    except InputError as error:
        st.error(escape_markdown(str(error)))


def act(work: Callable[[Connection], str]) -> None:
    """Change the database, and say what `work` says that it did."""
    with refusals():
        with access.write() as connection:
            said = work(connection)
        st.toast(escape_markdown(said), duration="long")


def marked(words: str, *, synthetic: bool) -> str:
    """Some words as Markdown, with a badge after them if they are about synthetic data."""
    return escape_markdown(words) + (" :violet-badge[Synthetic data]" if synthetic else "")


def nothing_yet(sentence: str, command: str) -> None:
    """An empty page, and the command that fills it."""
    st.info(f"{sentence} To fill this page, run `{command}`.")


def no_runs() -> None:
    """The page of a database that has none."""
    nothing_yet("No run is stored.", "worldlab demo")


def section(title: str, explanation: str = "") -> None:
    """A heading, and how to read what follows."""
    st.subheader(title, anchor=False)
    if explanation:
        st.caption(escape_markdown(explanation))


def height(rows: Sized, most: int = 14) -> Any:
    """All of a short table, and a window on a long one."""
    return "content" if len(rows) <= most else 35 * most + 55


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], **options: Any) -> None:
    """Show the named columns of some rows."""
    frame = pd.DataFrame(list(rows), columns=list(columns))
    st.dataframe(frame, hide_index=True, placeholder="", **{"height": height(rows)} | options)


def pairs(values: Mapping[str, str]) -> None:
    """Show names beside their values."""
    rows = [{"name": name, "value": value} for name, value in values.items()]
    table(rows, ["name", "value"], height=height(rows, 22))


def cells(columns: Sequence[str], rows: Sequence[Sequence[str]], key: str) -> None:
    """Text under headings that need not differ."""
    headings = {str(index): name for index, name in enumerate(columns)}
    frame = pd.DataFrame(rows, columns=list(headings))
    st.container(key=key).dataframe(
        frame, hide_index=True, column_config=headings, height=height(rows)
    )


def grid(shown: Grid, name: str) -> None:
    """A table over seeds, with its notes and its downloads."""
    columns, rows = render.wide(shown)
    cells(columns, [[f"{c} ★" if isinstance(c, Bold) else c for c in row] for row in rows], name)
    notes = [escape_markdown(textwrap.shorten(note, _MOST_NOTED)) for note in shown.notes]
    brief = [note for note in notes if len(note) < 200][:5]
    st.caption("  \n".join(brief))
    if rest := [note for note in notes if note not in brief]:
        with st.expander(f"More notes on how these differ: {len(rest):,}"):
            st.caption("\n\n".join(rest[:30]))
    with st.container(horizontal=True):
        downloads(partial(render.write, shown), name)


def downloads(write: Callable[[str], str], name: str) -> None:
    """A download button for each format. The text is made only when one is clicked."""
    for form, (label, suffix) in _FORMATS.items():
        file = f"{name}.{suffix}"
        st.download_button(
            label, partial(write, form), file, key=file, on_click="ignore", icon=_ICON
        )


def chart(drawn: export.Chart, key: str, values: Any = (), *, log: bool = False) -> None:
    """A chart, its export, and a warning if some of the `values` behind it cannot be drawn."""
    with st.container(key=key, gap=None):
        st.altair_chart(drawn, width="stretch")
        st.download_button(
            ":small[:gray[Export]]",
            partial(export.archive, drawn),
            f"{key}.zip",
            key=f"export {key}",
            help="SVG, PDF and PNG, with the data that is drawn as CSV.",
            on_click="ignore",
            type="tertiary",
        )
    numbers = np.asarray(values, dtype=float)
    if diverged := int((~np.isfinite(numbers)).sum()):
        st.warning(
            f"Not drawn: {diverged:,} NaN or infinite values, and any mean that includes one."
        )
    if log and (zero := int((numbers[np.isfinite(numbers)] <= 0).sum())):
        st.warning(f"Not drawn: {zero:,} values of zero or less, which a log scale cannot show.")
