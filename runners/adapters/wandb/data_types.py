"""W&B's media, tables and artifacts, with its arguments."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....core.basics.formats import to_csv
from ....core.basics.values import scalar
from .unsupported import Nothing, forgiving, stand_in, warn_once

if TYPE_CHECKING:
    from ...tracking.media.kinds import Media


class Wrapped:
    """`media` is None if it could not be made. NumPy is loaded only now."""

    def __init__(self, make: Callable[[Any], "Media"], unsupported: dict[str, Any]) -> None:
        from ...tracking.media import kinds

        subject = f"wandb.{type(self).__name__}"
        self.media: Media | None = None
        for name in (name for name, value in unsupported.items() if value is not None):
            warn_once(f"{subject}({name}=)")
        with forgiving(f"A {subject}"):
            self.media = make(kinds)


class Image(Wrapped):
    """Unless `normalize` is off, the pixels' scale is told from them. A torch batch is a grid."""

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: str | None = None,
        *,
        file_type: str | None = None,
        normalize: bool = True,
        **more: Any,
    ) -> None:
        def make(kinds: Any) -> "Media":
            from ...tracking.media import arrays

            data, value_range = data_or_path, None
            if hasattr(data, "shape"):
                value_range = _range_of(arrays.array_of("An image", data), normalize)
                data = arrays.film(data[:, None])[0] if len(data.shape) == 4 else data
            return kinds.Image(data, caption and str(caption), value_range=value_range)

        super().__init__(make, more)


class Video(Wrapped):
    """Frames of (time, channel, height, width), on any scale. It is stored as MP4."""

    def __init__(
        self,
        data_or_path: Any,
        caption: str | None = None,
        fps: float | None = None,
        format: str | None = None,
    ) -> None:
        options = {"fps": fps or 4}
        super().__init__(lambda kinds: kinds.Video(data_or_path, caption, **options), {})


class Audio(Wrapped):
    """Samples with their rate, or a file."""

    def __init__(
        self, data_or_path: Any, sample_rate: int | None = None, caption: str | None = None
    ) -> None:
        super().__init__(lambda kinds: kinds.Audio(data_or_path, sample_rate, caption), {})


class Histogram(Wrapped):
    """Values, or what `np.histogram` gave."""

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        counts, edges = np_histogram or (None, None)
        options = {"bins": num_bins, "counts": counts, "edges": edges}
        super().__init__(lambda kinds: kinds.Histogram(sequence, **options), {})


class Table:
    """Rows of text and numbers. Logged, it is stored as a CSV artifact of that step."""

    def __init__(
        self,
        columns: Any = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        **_: Any,
    ) -> None:
        data = next((each for each in (dataframe, data, rows) if each is not None), [])
        if hasattr(data, "itertuples"):
            columns, data = data.columns, data.itertuples(index=False)
        self.columns = list(["Input", "Output", "Expected"] if columns is None else columns)
        self.data = [list(row) for row in data]

    def add_data(self, *cells: Any) -> None:
        """Add a row."""
        self.data.append(list(cells))

    def add_column(self, name: str, data: Iterable[Any], optional: bool = False) -> None:
        """Add a column."""
        cells = list(data)
        self.columns.append(name)
        self.data += [[] for _ in cells[len(self.data) :]]
        for row, cell in zip(self.data, cells, strict=False):
            row.append(cell)

    def csv(self) -> bytes:
        """The file that is stored."""
        rows = [[_cell(each) for each in row] for row in self.data]
        return to_csv(list(map(str, self.columns)), rows).encode(errors="replace")

    def __getattr__(self, name: str) -> Nothing:
        return stand_in("wandb.Table", name)


class Artifact:
    """Files under one name. Each is stored as NAME/FILE when the artifact is logged."""

    def __init__(
        self, name: str, type: str = "", *about: Any, metadata: Any = None, **_: Any
    ) -> None:
        self.name, self.type, self.metadata = name, type, dict(metadata or {})
        self.sources: dict[str, Path | bytes] = {}

    def add_file(self, local_path: Any, name: str | None = None, **_: Any) -> None:
        """Add a file."""
        self.sources[name or os.path.basename(local_path)] = Path(local_path)

    def add_dir(self, local_path: Any, name: str | None = None, **_: Any) -> None:
        """Add a folder's files."""
        for file in (each for each in sorted(Path(local_path).rglob("*")) if each.is_file()):
            self.add_file(file, Path(name or "", file.relative_to(local_path)).as_posix())

    def add(self, obj: Any, name: str, **_: Any) -> None:
        """Add a table."""
        if isinstance(obj, Table):
            self.sources[f"{name}.csv"] = obj.csv()
        else:
            warn_once("Adding anything but a Table with Artifact.add")

    def wait(self, timeout: float | None = None) -> "Artifact":
        """There is nothing to wait for: its files were copied when it was logged."""
        return self

    def __getattr__(self, name: str) -> Nothing:
        return stand_in("wandb.Artifact", name)


def _range_of(values: Any, normalize: bool) -> tuple[float, float] | None:
    is_mask = values.dtype.kind in "iu" and 0 <= values.min() <= values.max() <= 1
    return (0, 255) if not normalize else (0, 1) if is_mask else None


def _cell(value: Any) -> Any:
    if isinstance(value, Wrapped | Nothing):
        warn_once("Media in a wandb.Table", "are not stored; log them by themselves.")
        return None
    plain = scalar(value)
    return plain if plain is None or isinstance(plain, str | int | float) else str(plain)
