"""A result against each setting that varies, the setting that matters most first."""

from collections.abc import Mapping, Sequence

import streamlit as st

from ...core.analysis import labels, stats
from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.summary import Sample
from ...core.analysis.variants import OF_CONFIGS, Variant, differing
from ...core.basics.dotted_keys import shortened, spell_apart
from ..drawing.marks.compare import sweep
from ..drawing.marks.seeds import seed_frame
from ..drawing.style import recoloured
from . import address, widgets

EXPLAINED = (
    "A mark is one run. The percentage is how much of the runs' ranking goes with that setting "
    "alone, beyond what chance would give. It misses settings that matter only together."
)

_MOST_SETTINGS = 6


def swept(variants: Sequence[Variant]) -> list[str]:
    """The settings that vary."""
    return [key for key in differing(variants) if key not in (*OF_CONFIGS[:2], "run")]


def show(
    sides: Sequence[tuple[str, Sample]],
    axis: str,
    colours: Mapping[str, str] | None = None,
) -> bool:
    """`colours` has one for each side, by its name. False if no setting varies."""
    found = [sample for _, sample in sides]
    variants = [sample.variant for sample in found]
    if not (keys := swept(variants)):
        return False
    frame = seed_frame(found)
    frame = frame[["label", "oracle", "seed", "value"]]
    frame["config"] = [name for name, sample in sides for _ in sample.rows]
    if colours:
        frame["label"] = frame["config"]
    rows, source = [row for sample in found for row in sample.rows], labels.data_of(variants)
    levels = {key: _levels([s[key] for s in found for _ in s.rows]) for key in keys}
    shares = {key: stats.share_explained(levels[key], frame["value"].to_numpy()) for key in keys}
    keys.sort(key=lambda key: -(shares[key] or 0))
    chosen = []
    if len(keys) > _MOST_SETTINGS:
        with st.columns([2, 1])[0]:
            chosen = address.several("Settings", "setting", keys, "Those that matter most")
    grid = st.container(horizontal=True, key=f"grid-of-{min(len(keys), 2)}-settings")
    for index, key in enumerate([key for key in chosen if key in keys] or keys[:_MOST_SETTINGS]):
        title = key if (share := shares[key]) is None else f"{key} ({share:.0%})"
        drawn = sweep(frame.assign(level=levels[key]), title, axis, source)
        drawn = recoloured(drawn, colours) if colours else drawn
        recipe = Recipe.of_rows("plot", rows, x=key, band="none")
        with grid.container():
            widgets.chart(drawn, f"sweep-{index}", recipe=recipe, legend=False)
    return True


def _levels(values: list[object]) -> list[float] | list[str]:
    if all(
        isinstance(v, int | float) and not isinstance(v, bool) and abs(v) < 1e300 for v in values
    ):
        return [float(value) for value in values]  # type: ignore[arg-type]
    return shortened(spell_apart(values), 12)
