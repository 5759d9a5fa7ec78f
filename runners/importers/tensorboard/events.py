"""What an event file holds, read with TensorBoard's own library."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ...tracking.media.kinds import Audio, Histogram, Image, Media
from ..histories import Logged
from . import cleanrl

PATTERN = "*tfevents*"

# Each record has its length and two checksums around it.
_FRAME_BYTES = 16


@dataclass
class Events:
    """Everything by its tag, in the order of logging."""

    files: list[Path]
    scalars: dict[str, list[Logged]] = field(default_factory=dict)
    media: dict[str, list[tuple[Logged, list[Media]]]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    hparams: dict[str, Any] | None = None
    first: float = math.inf
    last: float = 0.0
    opened: float = 0.0
    purge_step: int | None = None
    """The step from which its writer declared the events of earlier files void."""
    cut: bool = False
    """Whether it ends too soon."""
    parts: list["Events"] = field(default_factory=list)
    """What it has taken in from the folders inside its own."""

    def purge(self, step: int) -> int:
        """Forget everything from a step on, as TensorBoard does, and count the scalars."""
        before = sum(map(len, self.scalars.values()))
        scalars = {tag: [p for p in each if p.step < step] for tag, each in self.scalars.items()}
        media = {tag: [m for m in each if m[0].step < step] for tag, each in self.media.items()}
        self.scalars = {tag: each for tag, each in scalars.items() if each}
        self.media = {tag: each for tag, each in media.items() if each}
        return before - sum(map(len, self.scalars.values()))


def read(file: Path, notes: Counter[str]) -> Events:
    """The events of one file."""
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.data_compat import migrate_value

    found, plugins = Events([file]), dict[str, str]()
    try:
        size_bytes, whole_bytes = file.stat().st_size, 0
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    for record in RawEventFileLoader(str(file)).Load():
        whole_bytes += len(record) + _FRAME_BYTES
        event = Event.FromString(record)
        found.opened = found.opened or event.wall_time
        found.first = min(found.first, event.wall_time or math.inf)
        found.last = max(found.last, event.wall_time)
        if event.session_log.status == SessionLog.START:
            found.purge(step := max(event.step, 0))
            found.purge_step = step if found.purge_step is None else min(found.purge_step, step)
        for value in map(migrate_value, event.summary.value):
            # TensorFlow names the plugin only with a tag's first value.
            plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
            try:
                _take(found, value.metadata.plugin_data.plugin_name or plugin, value, event)
            except (InputError, ValueError, TypeError):
                notes[f"values of the kind {plugin or 'tensor'!r} were left out"] += 1
    found.cut = whole_bytes < size_bytes
    return found


def _take(found: Events, plugin: str, value: Any, event: Any) -> None:
    from tensorboard.util.tensor_util import make_ndarray

    if plugin == "hparams":
        found.hparams = _hparams(value, found.hparams)
        return
    data, step = make_ndarray(value.tensor), max(event.step, 0)
    if plugin == "scalars":
        point = Logged(step, float(data.item()), event.wall_time)
        found.scalars.setdefault(value.tag, []).append(point)
    elif plugin == "text":
        found.texts[value.tag] = b"\n".join(data.ravel()).decode(errors="replace")
        if settings := cleanrl.settings_in(found.texts[value.tag]):
            found.hparams = (found.hparams or {}) | settings
    else:
        place = Logged(step, 0, event.wall_time)
        found.media.setdefault(value.tag, []).append((place, _media(plugin, data)))


def _media(plugin: str, data: Any) -> list[Media]:
    if plugin == "images":  # after the width and the height
        return [Image(each) for each in data[2:]]
    if plugin == "audio":
        return [Audio(sound) for sound, _ in data]
    if plugin == "histograms" and len(data):  # each row is a bin's two ends and its count
        return [Histogram(counts=data[:, 2], edges=[data[0, 0], *data[:, 1]])]
    raise ValueError(plugin)


def _hparams(value: Any, before: dict[str, Any] | None) -> dict[str, Any] | None:
    """They are kept as floats, so a whole one is taken to have been an integer."""
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
    if not data.HasField("session_start_info"):
        return before
    given = data.session_start_info.hparams.items()
    found = {key: getattr(each, each.WhichOneof("kind") or "string_value") for key, each in given}
    whole = {k: int(v) for k, v in found.items() if type(v) is float and v.is_integer()}
    return (before or {}) | found | whole
