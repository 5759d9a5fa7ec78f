"""A declared plot of rollouts: curves as charts, and frames as pictures."""

import io
from collections.abc import Mapping
from typing import Self

import altair as alt
import numpy as np
import pandas as pd
from PIL import Image
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Variant
from ...core.basics.errors import InputError, unreadable
from ...core.contract.plots import SAMPLES
from ...core.numerics.arrays import Array, Bundle
from ...db.read import lookup, run_files
from .declared import Drawn
from .marks.lines import lines

TRUE = "true"

_SHOWN_SIDE = 192
_FRAME_MS = 150


class Rollouts:
    """One run's artifact. `curves` and `frames` have arrays by panel and then by method."""

    def __init__(self, variant: Variant, bundle: Bundle) -> None:
        self._variant = variant
        self.curves: dict[str, dict[str, Array]] = {}
        self.frames: dict[str, dict[str, Array]] = {}
        self._samples: dict[str, dict[str, Array]] = {}
        for name, array in sorted(bundle.arrays.items()):
            panel, _, method = name.partition("/")
            if method.endswith(SAMPLES) and array.ndim == 3:
                self._samples.setdefault(panel, {})[method.removesuffix(SAMPLES)] = array
                continue
            if not method or not (array.ndim == 2 or (array.ndim == 5 and array.dtype == np.uint8)):
                raise InputError(
                    "Expected rollouts named PANEL/METHOD, as (example, step) or as uint8 frames "
                    f"(example, step, height, width, channel), but {name!r} is {array.shape}."
                )
            panels = self.curves if array.ndim == 2 else self.frames
            panels.setdefault(panel, {})[method] = array
        # Frames are large, and may be of only the first few examples.
        every = [a for each in (self.curves or self.frames).values() for a in each.values()]
        named, size = bundle.labels.get("examples", ()), min(map(len, every), default=0)
        self.examples = [str(named[i]) if i < len(named) else str(i) for i in range(size)]

    @classmethod
    def of_run(cls, connection: Connection, variant: Variant, run: int, name: str) -> Self | None:
        """None if the run made no such artifact, or it holds no example."""
        if name not in run_files.latest(connection, run):
            return None
        (run_id,) = (each["run_id"] for each in variant.runs if each["id"] == run)
        with unreadable(f"The artifact {name!r}", "a Bundle"):
            bundle = Bundle.from_bytes(lookup.artifact(connection, run_id, name))
        found = cls(variant, bundle)
        return found if found.examples else None

    def chart(self, panel: str, example: int) -> Drawn:
        """The truth, wide and grey, and each method's curve, with any samples faint."""
        oracles = {row["method"] for row in self._variant.results if row["oracle"]}
        methods = sorted(self.curves[panel], key=lambda method: method != TRUE)
        names = {labels.method({"method": m, "oracle": m in oracles}): m for m in methods}
        samples = self._samples.get(panel, {})
        parts = []
        for name, method in names.items():
            drawn = samples[method][example] if method in samples else ()
            for number, y in enumerate([self.curves[panel][method][example], *drawn]):
                about = {"sample": number} if samples else {}
                parts.append(pd.DataFrame({"series": name, "x": range(len(y)), "y": y} | about))
        frame = pd.concat(parts)
        source = labels.data_of([self._variant])
        chart = lines(
            frame, list(names), ("step", panel), source, grey=[TRUE], narrow=True, methods=names
        )
        # A good model's curve lies on top of the truth, which must still show.
        chart.mark.strokeWidth = alt.ExprRef(f"datum.series == '{TRUE}' ? 7 : 1.8")
        if samples:
            faint = alt.when("datum.sample > 0").then(alt.value(0.3)).otherwise(alt.value(1))
            chart = chart.encode(alt.Detail("sample:N"), opacity=faint)
        return Drawn(chart.properties(height=400), ())

    def films(self, panel: str, example: int) -> dict[str, Array]:
        """Each method's frames (step, height, width, channel), the truth first, if kept."""
        films = self.frames[panel]
        methods = sorted(films, key=lambda method: method != TRUE)
        return {each: films[each][example] for each in methods if example < len(films[each])}


def still(frame: Array) -> Image.Image:
    """One frame as RGB, enlarged without smoothing if it is small."""
    pixels = frame[..., :3] if frame.shape[-1] >= 3 else frame[..., :1].repeat(3, axis=-1)
    factor = max(_SHOWN_SIDE // max(frame.shape[:2]), 1)
    return Image.fromarray(pixels.repeat(factor, axis=0).repeat(factor, axis=1))


def animation(films: Mapping[str, Array]) -> bytes:
    """Some films side by side, as one GIF that loops."""
    pictures = []
    for frames in zip(*films.values(), strict=False):
        parts = [still(frame) for frame in frames]
        pitch = max(part.width for part in parts) + 8
        picture = Image.new("RGB", (pitch * len(parts) - 8, max(p.height for p in parts)), "gray")
        for place, part in enumerate(parts):
            picture.paste(part, (place * pitch, 0))
        pictures.append(picture)
    file = io.BytesIO()
    pictures[0].save(
        file, "GIF", save_all=True, append_images=pictures[1:], duration=_FRAME_MS, loop=0
    )
    return file.getvalue()
