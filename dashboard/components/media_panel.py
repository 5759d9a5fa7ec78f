"""Logged images, video, sound and histograms on a page, at a step that a slider chooses."""

import base64
import json
from collections.abc import Mapping, Sequence

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.variants import Row
from ...core.basics.formats import escape_markdown
from ...core.basics.hashing import digest
from ...core.basics.values import group_by
from ...db.files import blobs
from ...db.read import run_files
from .. import visit
from ..drawing.marks import samples

_MOST_IN_A_LIST, _ACROSS = 12, 3
_MOST_STEPS = 2000


def show(connection: Connection, name: str, labels: Mapping[int, str]) -> None:
    """What some runs logged under one name, side by side. `labels` are by the runs' row ids.

    A run that has nothing at the chosen step shows its latest before it, and says so.
    """
    if not (logged := run_files.media(connection, list(labels), name)):
        return
    by_place = group_by(logged, lambda row: (row["run"], row["method"]))
    step = _step(name, sorted({row["step"] for row in logged}))
    cells: list[tuple[str, Row | None]] = []
    for run, method in sorted(by_place, key=lambda place: list(labels).index(place[0])):
        rows = by_place[run, method]
        reached = max((row["step"] for row in rows if row["step"] <= step), default=None)
        label = " · ".join(filter(None, [labels[run], method]))
        listed = [row for row in rows if row["step"] == reached]
        cells += [(label, row) for row in listed[:_MOST_IN_A_LIST]] or [(label, None)]
        if len(listed) > _MOST_IN_A_LIST:
            st.caption(f"Only the first {_MOST_IN_A_LIST} of a list of {len(listed):,} are shown.")
    across = min(len(cells), _ACROSS) if len(labels) == 1 else _ACROSS
    for index, (label, file) in enumerate(cells):
        if index % across == 0:
            columns = st.columns(across)
        with columns[index % across], st.container(key=f"media-{digest(name)[:8]}-{index}"):
            said = [f"step {file['step']:,}", file["caption"][:300]] if file else ["nothing yet"]
            if file:
                _draw(connection, file)
            st.caption(escape_markdown(" · ".join(filter(None, [label, *said]))))


def _step(name: str, steps: Sequence[int]) -> int:
    """The latest step, until the slider is moved. Its choice is kept in the address."""
    if len(steps) == 1:
        st.markdown(f":small[{escape_markdown(name)}]")
        return steps[0]
    key, every = f"step {name}", -(-len(steps) // _MOST_STEPS)
    asked = next((each for each in steps if str(each) == visit.get(key)), None)
    visit.keep(key, [] if asked is None else [str(asked)])
    step = steps[-1] if asked is None else asked
    offered = sorted({*steps[::every], steps[-1], step})
    slider = visit.control(key, step, lambda moved: {key: [str(moved)]})
    st.select_slider(escape_markdown(name), offered, step, "step {:,}".format, key=slider.key)
    return step


def _draw(connection: Connection, row: Row) -> None:
    content, form = blobs.get(connection, row["sha256"]), row["media_type"]
    if row["kind"] == "histogram":
        stored = json.loads(content)
        st.altair_chart(samples.histogram(stored, row["name"]), width="stretch")
        if stored["nonfinite"]:
            st.warning(f"Not drawn: {stored['nonfinite']:,} NaN or infinite values.")
    elif form.startswith("image/"):
        # As an address, so that the browser gets the stored file and not a JPEG of it.
        st.image(f"data:{form};base64,{base64.b64encode(content).decode()}", width="stretch")
    elif form.startswith("video/"):
        # Not with autoplay, for which Streamlit refuses two videos that are the same.
        st.video(content, form, loop=True)
    else:
        st.audio(content, form)
