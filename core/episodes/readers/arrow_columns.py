"""The columns of a Parquet or Arrow file as streams."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import unreadable
from ...numerics.arrays import Array
from ..decoders import NoFrameError, cell_pixels, table_batches
from ..frames import Clip, FrameFile, frame_shape
from .selection import Selection


def read_columns(
    path: Path, cameras: Mapping[str, Any], selection: Selection, unread: Collection[str] = ()
) -> dict[str, Array | Clip]:
    """A struct's fields are named as 'outer/inner'. Columns that cannot be streams are skipped.

    `cameras` names the columns that hold frames, each with its shape if the cells are flat.
    """
    file = FrameFile.at(path)
    parts: dict[str, list[Array]] = {}
    firsts: dict[str, Any] = {}
    rows = 0
    with unreadable(path, "Parquet or Arrow"), file.open() as opened:
        for batch in table_batches(opened):
            rows += len(batch)
            columns = zip(batch.schema.names, batch.columns, strict=True)
            for name, cells in _leaves(columns, cameras):
                if name in cameras:
                    firsts.setdefault(name, cells[0])
                elif name not in unread:
                    parts.setdefault(name, []).append(cell_values(cells))
        streams: dict[str, Array | Clip] = {}
        for name, each in parts.items():
            if len({part.shape[1:] for part in each}) > 1 or each[0].shape[1:] == (0,):
                selection.skip(path, name, "lists of unequal length")
            else:
                streams[name] = np.concatenate(each)
        for name, cell in firsts.items():
            try:
                shape = frame_shape(cameras[name] or cell_pixels(cell).shape)
                streams[name] = Clip(file, shape, np.arange(rows), "column", name)
            except NoFrameError as error:
                selection.skip(path, name, error.holds)
    return streams


def _leaves(columns: Any, whole: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    import pyarrow as pa

    for name, cells in columns:
        if pa.types.is_struct(cells.type) and name not in whole:
            inner = zip((f"{name}/{f.name}" for f in cells.type), cells.flatten(), strict=True)
            yield from _leaves(inner, whole)
        else:
            yield name, cells


def cell_values(cells: Any) -> Array:
    """Values (row,) or (row, width). Lists of unequal length have a width of 0."""
    cells = getattr(cells, "storage", cells)
    if not hasattr(cells, "value_lengths"):
        return cells.to_numpy(zero_copy_only=False)
    if cells.null_count or len(cells.value_lengths().unique()) != 1:
        return np.empty((len(cells), 0))
    values = cell_values(cells.flatten())
    return values.reshape(len(cells), values.size // len(cells))
