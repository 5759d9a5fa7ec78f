"""The columns of a Parquet or Arrow file as streams."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import unreadable
from ...numerics.arrays import Array
from ..decoders import cell_pixels, table_batches
from ..frames import Clip, FrameFile, frame_shape


def read_columns(path: Path, cameras: Mapping[str, Any]) -> dict[str, Array | Clip]:
    """A struct's fields are named as 'outer/inner'.

    `cameras` names the columns that hold frames, each with its shape if the cells are flat.
    """
    file = FrameFile.at(path)
    parts: dict[str, list[Array]] = {}
    shapes, rows = {}, 0
    with unreadable(path, "Parquet or Arrow"), file.open() as opened:
        for batch in table_batches(opened):
            rows += len(batch)
            for name, cells in _leaves(
                zip(batch.schema.names, batch.columns, strict=True), cameras
            ):
                if name not in cameras:
                    parts.setdefault(name, []).append(_values(cells))
                elif name not in shapes:
                    shapes[name] = frame_shape(cameras[name] or cell_pixels(cells[0]).shape)
        streams: dict[str, Any] = {name: np.concatenate(each) for name, each in parts.items()}
    return streams | {n: Clip(file, s, np.arange(rows), "column", n) for n, s in shapes.items()}


def _leaves(columns: Any, whole: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    import pyarrow as pa

    for name, cells in columns:
        if pa.types.is_struct(cells.type) and name not in whole:
            inner = zip((f"{name}/{f.name}" for f in cells.type), cells.flatten(), strict=True)
            yield from _leaves(inner, whole)
        else:
            yield name, cells


def _values(cells: Any) -> Array:
    """Numbers (row,) or (row, width). Lists of unequal length are no numbers, and stay objects."""
    cells = getattr(cells, "storage", cells)
    if hasattr(cells, "value_lengths"):
        if cells.null_count or len(cells.value_lengths().unique()) != 1:
            return np.full(len(cells), None)
        return _values(cells.flatten()).reshape(len(cells), -1)
    return cells.to_numpy(zero_copy_only=False)
