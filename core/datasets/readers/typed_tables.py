"""Tables that a library reads, with their cells' own types: xlsx, Parquet, npz and plain CSV."""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ...basics.errors import InputError, listing, unknown, unreadable
from .file_table import Cells

MAX_TABLE_BYTES = 1 << 30
MAX_CELLS = 20_000_000

Columns: TypeAlias = list[tuple[str, Cells]]


def sheets(path: Path, data: bytes, only: str | None) -> dict[str, list[Cells]]:
    """The rows of each sheet of a workbook, or of the one that is named."""
    from python_calamine import CalamineWorkbook

    with unreadable(path, "an xlsx workbook"):
        book = CalamineWorkbook.from_filelike(_zipped(path, data))
        if only is not None and only not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', only, book.sheet_names)}")
        found = {}
        for name in book.sheet_names if only is None else [only]:
            sheet = book.get_sheet_by_name(name)
            _check_size(path, math.prod(side + 1 for side in sheet.end or (0, 0)))
            found[name] = list(map(_cells, sheet.to_python(skip_empty_area=False)))
    return found


def parquet(path: Path, data: bytes) -> Columns:
    """A column of lists becomes a column for each place."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with unreadable(path, "Parquet"):
        file = ParquetFile(pa.BufferReader(data))
        _check_size(path, file.metadata.num_rows * file.metadata.num_columns)
        return list(_of_arrow(file.read(use_threads=False)))


def plain_csv(data: bytes) -> Columns | None:
    """None unless the text is a header, and under it only numbers with commas between them."""
    import pyarrow as pa
    from pyarrow import csv

    try:
        options = csv.ReadOptions(use_threads=False, block_size=len(data) + 1)
        table = csv.read_csv(pa.BufferReader(data), options)
        if not all(map(_is_numbers, table.columns)):
            return None
        columns = list(_of_arrow(table))
    except (pa.ArrowException, UnicodeDecodeError):
        return None
    # Arrow rounds nanoseconds since 1970 that are written with a point.
    firsts = (cells[0] for _, cells in columns if len(cells))
    return None if any(isinstance(each, float) and each >= 2**53 for each in firsts) else columns


def npz(path: Path, data: bytes) -> Columns:
    """Each array is a column, or with two dimensions several. Pickles are never loaded."""
    with unreadable(path, "an npz file of numbers and strings (object arrays are pickles)"):
        stored = np.load(_zipped(path, data), allow_pickle=False)
        arrays = {name: np.asarray(array) for name, array in stored.items()}
    _check_size(path, sum(array.size for array in arrays.values()))
    for name, array in arrays.items():
        if array.ndim not in (1, 2):
            raise InputError(f"{path}: {name!r} has shape {array.shape}, not one row a recording.")
    if len(set(map(len, arrays.values()))) > 1:
        lengths = listing(f"{name} has {len(array)}" for name, array in arrays.items())
        raise InputError(f"{path}: the columns differ in length: {lengths}.")
    return [column for name, array in arrays.items() for column in _spread(name, array.tolist())]


def _of_arrow(table: Any) -> Iterator[tuple[str, Cells]]:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        if _is_numbers(column):  # through DLPack, since Arrow's own conversion loads pandas
            yield name, np.from_dlpack(column.combine_chunks())
        else:
            yield from _spread(name, column.to_pylist())


def _is_numbers(column: Any) -> bool:
    from pyarrow import types

    return not column.null_count and (
        types.is_floating(column.type) or types.is_integer(column.type)
    )


def _spread(name: str, values: list[Any]) -> Iterator[tuple[str, Cells]]:
    """A column as it is, or if it holds lists, a column for each place in them."""
    width = max((len(value) for value in values if isinstance(value, list)), default=0)
    if not width:
        yield name, _cells(values)
    for place in range(width):
        inner = [value[place] if place < len(value or ()) else None for value in values]
        yield f"{name.strip()}{place}", _cells(inner)


def _cells(values: list[Any]) -> Cells:
    """Numbers as they are, and all else as text."""

    def cell(value: Any) -> Any:
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return value if type(value) in (int, float) else "" if text is None else str(text).strip()

    return list(map(cell, values))


def _zipped(path: Path, data: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
    return io.BytesIO(data)


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} has {cells:,} cells, and the limit is {MAX_CELLS:,}.")
