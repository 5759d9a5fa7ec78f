"""Runs as the rows of a table, the same on every page."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Row
from ...core.basics.dotted_keys import flatten, shortened, spell, spell_apart
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown, rounded
from ...core.basics.hashing import digest
from ...core.basics.values import group_by
from ...db.read import lookup
from ...db.schema import STATES
from .. import visit
from . import address, widgets

CONFIG: dict[str, Any] = {
    "run": st.column_config.LinkColumn(display_text=r"id=(.{8})", width=85),
    "duration_s": st.column_config.NumberColumn("seconds", format="%.1f"),
    "created_at": "created (UTC)",
}

_MOST_SETTINGS, _RECENT_CONFIGS = 4, 50
_NAMED_WITHOUT_SCROLLING = 12


def line(row: Row) -> Row:
    """A run's fields by their full keys, with its own columns in words."""
    return labels.fields(row) | {
        "run": address.of("run", id=row["run_id"]),
        "status": labels.state(row),
        "dataset": labels.dataset(row),
        "tags": labels.tags(row),
        "created_at": row["created_at"][:16],
        "error": labels.error(row),
    }


def frame(
    lines: Sequence[Mapping[str, Any]], keys: Sequence[str], always: Sequence[str] = ()
) -> pd.DataFrame:
    """Those keys, without the columns that are empty unless they are `always` wanted."""
    columns = {key: [each.get(key) for each in lines] for key in keys}
    return pd.DataFrame(
        {
            key: _column(values)
            for key, values in columns.items()
            if key in always or any(value not in (None, "") for value in values)
        }
    )


def show(rows: Sequence[Row], keys: Sequence[str]) -> None:
    """Some runs, each with a link to its page."""
    shown = frame(list(map(line, rows)), ["run", *keys])
    widgets.unsortable(shown, column_config=CONFIG)


def states(study: Row) -> str:
    """How many of a study's runs are in each state, from a row of `overview.progress`."""
    found = study["states"]
    return ", ".join(f"{found[each]:,} {each}" for each in (*STATES, "archived") if found[each])


def with_settings(connection: Connection, lines: Sequence[Row]) -> list[Row]:
    """Each line with `settings`: those that vary within its study, such as 'lr=0.1, width=8'."""
    said: dict[int, str] = {}
    for (study, experiment), own in group_by(lines, itemgetter("study", "experiment")).items():
        recent = lookup.recent_configs(connection, study, experiment, _RECENT_CONFIGS)
        texts = _what_varies([*(each["config"] for each in own), *recent])
        said |= {each["id"]: text for each, text in zip(own, texts, strict=False)}
    return [each | {"settings": said[each["id"]]} for each in lines]


def pick(
    shown: pd.DataFrame,
    ids: Sequence[str | None],
    config: Mapping[str, Any],
    height: Any,
    on_heading: Callable[[str], visit.Changes] = lambda heading: {},
) -> None:
    """A table whose ticked rows stand in the address as `run`. Ticks on other pages are kept.

    The browser does not sort it, since it has only one page. `on_heading` answers a click.
    """

    def read(state: Any) -> tuple[list[int], list[str]]:
        return sorted(state["selection"]["rows"]), list(state["selection"]["columns"])

    def means(selection: tuple[list[int], list[str]]) -> visit.Changes:
        rows, headings = selection
        if headings:  # this unticks the rows in the browser, but a new table will have them
            return on_heading(headings[0])
        elsewhere = [each for each in visit.get_all("run") if each not in ids]
        return {"run": [*elsewhere, *filter(None, (ids[row] for row in rows))]}

    ticked = visit.get_all("run")
    wanted: tuple[list[int], list[str]] = ([i for i, x in enumerate(ids) if x in ticked], [])
    table = visit.control("run", wanted, means, made_of=(list(ids), list(shown)), read=read)
    st.container(key="rows").dataframe(
        shown,
        hide_index=True,
        placeholder="",
        column_config=config,
        height=height,
        key=table.key,
        on_select="rerun",
        selection_mode=["multi-row", "single-column"],
        selection_default={"selection": {"rows": table.first[0]}},
    )


def ticked(connection: Connection) -> list[Row]:
    """The runs that are ticked, on any page of the list. One that has been deleted is unticked."""
    rows = lookup.list_runs(connection, lookup.ids_of(connection, visit.get_all("run")))
    there = {row["run_id"] for row in rows}
    visit.keep("run", [each for each in dict.fromkeys(visit.get_all("run")) if each in there])
    return rows


def list_by_name(what: str, rows: Sequence[Row]) -> None:
    """Say which runs an action takes. Its button must have a `key_of` the same runs."""
    said = "; ".join(
        " · ".join(dict.fromkeys([row["run_id"][:8], row["study"], labels.run(row)]))
        for row in rows
    )
    tall = len(rows) > _NAMED_WITHOUT_SCROLLING
    with st.container(key="named", height=120 if tall else "content", border=False):
        st.caption(escape_markdown(f"{what}: {said}"))


def key_of(action: str, run_ids: Sequence[str]) -> str:
    """The key of an action's button, which makes it another button for other runs.

    So a click takes the runs that were named beside it, though the server may have drawn since.
    """
    return f"{action} {digest(list(run_ids))}"


def check_ticked(run_ids: Sequence[str]) -> None:
    """Refuse a click that names a run which has been unticked since."""
    visit.catch_up()
    if not set(run_ids) <= set(visit.get_all("run")):
        raise InputError("Nothing was done, since that named runs which are no longer ticked.")


def untick(run_ids: Sequence[str]) -> None:
    """Take away the ticks of these runs."""
    visit.keep("run", [each for each in visit.get_all("run") if each not in run_ids])


def _what_varies(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    flat = list(map(flatten, configs))
    parts: list[list[str]] = [[] for _ in flat]
    for key in sorted({key for each in flat for key in each} - {"seed"}):
        texts = shortened(spell_apart([each.get(key) for each in flat]))
        if len(set(texts)) == 1:
            continue
        for own, each, text in zip(parts, flat, texts, strict=True):
            if key in each:
                own.append(f"{key}={text}")
    cut = ([*own[:_MOST_SETTINGS], "…"] if len(own) > _MOST_SETTINGS else own for own in parts)
    return list(map(", ".join, cut))


def _column(values: list[Any]) -> Any:
    """Numbers where a browser can show them all, and otherwise text: a NaN must not look empty."""
    given = [value for value in values if value is not None]
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in given):
        whole = all(type(value) is int for value in given)
        return pd.array(values, dtype="Int64" if whole else "Float64")
    return [
        None if v is None else rounded(v, 4) if isinstance(v, float) else spell(v) for v in values
    ]
