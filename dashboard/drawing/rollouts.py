"""A declared plot of rollouts: curves as charts, and frames as pictures."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest

import altair as alt
import numpy as np
from PIL import Image

from ...core.analysis.evaluations import model_name
from ...core.analysis.variants import Row
from ...core.basics.errors import InputError
from ...core.contract.plots import GOAL, SAMPLES
from ...core.numerics.arrays import Array, Bundle
from .marks.lines import lines
from .pictures.scene import Drawn, Film, Scene
from .style import Legend

TRUE = "true"

_SHOWN_SIDE = 192
_FRAME_MS = 150


def rollouts(scene: Scene) -> Iterator[Drawn | Film | str]:
    """One example of one seed."""
    kept = KeptRollouts(scene, scene.chosen_run(f"seed{scene.index}"))
    if not (names := kept.examples):
        yield "This run kept no rollouts."
        return
    key, examples = f"example{scene.index}", range(len(names))
    yield from kept.drawn(scene.choices.choose("Example", key, examples, names.__getitem__))


class KeptRollouts:
    """One run's artifact. `curves` and `frames` have arrays by panel and then by method."""

    def __init__(self, scene: Scene, run: Row) -> None:
        self._scene = scene
        bundle = scene.bundle(run) if scene.kept(run) else Bundle({})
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
        kept = (method for each in (self.curves or self.frames).values() for method in each)
        self._truth = GOAL if {TRUE, GOAL}.intersection(kept) == {GOAL} else TRUE
        """What the methods are held to."""
        # Frames are large, and may be of only the first few examples.
        every = [a for each in (self.curves or self.frames).values() for a in each.values()]
        named, size = bundle.labels.get("examples", ()), min(map(len, every), default=0)
        self.examples = [str(named[i]) if i < len(named) else str(i) for i in range(size)]

    def of_unit(self, unit: str, condition: str = "") -> int | None:
        """The example from a unit. Where it has several, it is the one under this condition."""
        named = re.compile(rf"{re.escape(unit)}(?:, from step \d+(?:, (.*))?|, the \w+ trial)?")
        found = {m[1]: at for at, name in enumerate(self.examples) if (m := named.fullmatch(name))}
        return found.get(condition.partition(", ")[0], min(found.values(), default=None))

    def drawn(self, example: int, only: str = "") -> Iterator[Drawn | Film]:
        """Each panel of frames that has this example, and then each of curves.

        Where the method `only` has curves, no other's stand beside the truth.
        """
        for panel, films in self.frames.items():
            methods = sorted(films, key=lambda method: method != self._truth)
            if kept := {m: films[m][example] for m in methods if example < len(films[m])}:
                yield Film(panel, kept)
        for panel in self.curves:
            yield self._chart(panel, example, only)

    def _chart(self, panel: str, example: int, only: str) -> Drawn:
        """The truth, wide and grey, and each method's curve, with any samples faint."""
        model, truth = model_name(self._scene.variant), self._truth
        methods = sorted(self.curves[panel], key=lambda method: (method != truth, method != model))
        methods = [m for m in methods if m in (truth, only) or only not in methods]
        names = {self._scene.label(m): m for m in methods}
        samples = self._samples.get(panel, {})
        parts = []
        for name, method in names.items():
            drawn = samples[method][example] if method in samples else ()
            for number, y in enumerate([self.curves[panel][method][example], *drawn]):
                about = {"sample": number} if samples else {}
                parts.append({"series": name, "x": range(len(y)), "y": y} | about)
        chart = lines(parts, ("step", panel), self._scene.source)
        # With many methods, some share a colour. The truth is grey, but has no dashes.
        oracles = {name for name in names if self._scene.is_oracle(names[name])}
        legend = Legend(Legend.fixed(list(names), {truth, *oracles}, names).colours, oracles)
        colour = legend.colour("series", columns=2, lines=True)
        chart = chart.encode(colour, *legend.dashes(colour))
        # A good model's curve lies on the truth, and a baseline's on that. All must still show.
        own = json.dumps(self._scene.label(model or truth))
        width = (
            f"datum.series == '{truth}' ? 7 : datum.series == {own} && !datum.sample ? 3.5 : 1.4"
        )
        chart.mark.strokeWidth = alt.ExprRef(width)
        if samples:
            faint = alt.when("datum.sample > 0").then(alt.value(0.3)).otherwise(alt.value(1))
            chart = chart.encode(alt.Detail("sample:N"), opacity=faint)
        # Where no method has a value, none was asked for, as in the context. A path that was
        # really taken has no truth beside it, and simply ends with its episode.
        asked = [np.isfinite(each[example]) for m, each in self.curves[panel].items() if m != truth]
        steps = [at for at, some in enumerate(zip_longest(*asked)) if any(some)]
        curves = (self.curves[panel][method][example] for method in methods)
        values = [each[at] for each in curves for at in steps if at < len(each)]
        chart = chart.properties(height=300 + 28 * len(names))
        return Drawn(chart, values if TRUE in methods else (), part=panel, narrow=True)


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
