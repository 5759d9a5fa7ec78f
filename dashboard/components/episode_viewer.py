"""A dataset of episodes on the Datasets page: its streams, its episodes, and one of them."""

import numpy as np
import pandas as pd
import streamlit as st

from ...core.analysis import labels
from ...core.basics.formats import escape_markdown
from ...core.episodes import columns
from ...core.episodes.episode_set import EpisodeSet
from ...core.episodes.frames import Frames, fitted
from ...core.numerics.arrays import Array
from ..drawing.marks.lines import lines
from ..drawing.rollouts import still
from . import address, widgets

_MOST_COLUMNS, _MOST_POINTS, _STILLS, _LONGEST_SIDE = 7, 500, 6, 320


def show(episodes: EpisodeSet) -> None:
    """The streams and episodes as tables, then a chosen episode's frames and curves."""
    widgets.section("Streams")
    rows = columns.streams(episodes)
    filled = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    widgets.table(rows, filled, height=widgets.height(rows, 7))
    widgets.section("Episodes")
    members = episodes.splits.members if episodes.splits else {}
    split_of = {name: split for split, names in members.items() for name in names}
    splits = [split_of.get(name, "") for name in episodes.ids] if members else None
    listed = {"episode": episodes.ids, "split": splits, "group": episodes.groups}
    frame = pd.DataFrame({name: each for name, each in listed.items() if each is not None})
    frame["steps"] = episodes.lengths
    st.dataframe(frame, hide_index=True, height=widgets.height(frame, 7))
    one_episode(episodes)


def one_episode(episodes: EpisodeSet, named: str | None = None) -> None:
    """The frames and curves of the episode with that id, or else of a chosen one."""
    widgets.section("One episode")
    streams = _streams(episodes)
    first, second, _ = st.columns(3)
    if named is None:
        with first:
            named = address.choose("Episode", "episode", episodes.ids)
    else:
        second = first
    index = list(episodes.ids).index(named)
    rows_of = episodes.starts[index] + np.arange(episodes.lengths[index])
    with widgets.refusals():
        _frames(episodes, rows_of)
    if streams:
        with second:
            name = address.choose("Stream", "stream", list(streams))
        _curves(episodes, name, streams[name], rows_of)


def _streams(episodes: EpisodeSet) -> dict[str, str]:
    """The keys of the arrays that can be drawn as curves, the quantities that move first."""
    moving = sorted(episodes.state, key=episodes.still.__contains__)
    found = {f"state: {name}": f"state/{name}" for name in moving}
    found |= {f"sensor: {name}": f"vectors/{name}" for name in episodes.vectors}
    return found | {key: key for key in ("actions", "visible") if key in episodes.arrays()}


def _frames(episodes: EpisodeSet, rows: Array) -> None:
    episodes.check_files()
    steps = np.unique(np.linspace(0, len(rows) - 1, _STILLS).astype(int))
    for name, clips in episodes.cameras.items():
        frames = fitted(Frames(clips)[rows[steps]], _LONGEST_SIDE)
        for column, step, frame in zip(st.columns(_STILLS), steps, frames, strict=False):
            column.image(still(frame), escape_markdown(f"{name}, step {step}"), width="stretch")


def _curves(episodes: EpisodeSet, name: str, key: str, rows: Array) -> None:
    values = episodes.arrays()[key][rows]
    steps = np.arange(0, len(values), max(len(values) // _MOST_POINTS, 1))
    curves = values.reshape(len(values), -1).T
    names = (episodes.names_of(key) if key in episodes.meanings else [name])[:_MOST_COLUMNS]
    x = steps * (episodes.step_s or 1)
    parts = (
        {"series": series, "x": x, "y": column[steps].astype(float)}
        for series, column in zip(names, curves, strict=False)
    )
    source = labels.dataset({"dataset": episodes.name, "synthetic": episodes.synthetic})
    axes = ("time (s)" if episodes.step_s else "step", name)
    widgets.chart(lines(parts, axes, source, points=False), "stream", curves[: len(names), steps])
    if len(curves) > len(names):
        st.caption(f"The first {len(names)} of {len(curves):,} columns.")
