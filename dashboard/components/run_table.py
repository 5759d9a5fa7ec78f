"""Runs as the rows of a table, the same on every page."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from ...core.analysis import labels
from ...core.analysis.variants import Row
from ...core.basics.dotted_keys import spell
from ...core.basics.formats import rounded
from . import address, widgets

CONFIG: dict[str, Any] = {
    "run": st.column_config.LinkColumn(display_text=r"id=(.{8})", width=85),
    "duration_s": st.column_config.NumberColumn("seconds", format="%.1f"),
    "created_at": "created (UTC)",
}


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
    st.dataframe(
        shown, hide_index=True, placeholder="", column_config=CONFIG, height=widgets.height(rows)
    )


def _column(values: list[Any]) -> Any:
    """Numbers where a browser can show them all, and otherwise text: a NaN must not look empty."""
    given = [value for value in values if value is not None]
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in given):
        whole = all(type(value) is int for value in given)
        return pd.array(values, dtype="Int64" if whole else "Float64")
    return [
        None if v is None else rounded(v, 4) if isinstance(v, float) else spell(v) for v in values
    ]
