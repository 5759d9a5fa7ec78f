"""Tables whose cells have types (xlsx, Parquet, npz), spelt out as the rows of a text table."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...basics.errors import InputError, listing, unknown
from .file_table import MAX_TABLE_BYTES, MAX_TITLE_LINES, Rows, names_all

MAX_CELLS = 20_000_000


def sheet_rows(
    path: Path, file: IO[bytes], keys: Sequence[str], sheet: str | None = None, decimal: str = "."
) -> Rows:
    """The named sheet of a workbook, or else the only one with a header that names `keys`."""
    from python_calamine import CalamineError, CalamineWorkbook

    with _as(path, "an xlsx workbook", CalamineError):
        _check_unpacked(path, file)
        book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', sheet, book.sheet_names)}")
        found = {}
        for name in book.sheet_names if sheet is None else [sheet]:
            cells = book.get_sheet_by_name(name)
            _check_cells(path, math.prod(side + 1 for side in cells.end or (0, 0)))
            rows = [
                [_spell(c, decimal) for c in row] for row in cells.to_python(skip_empty_area=False)
            ]
            found[name] = list(enumerate(rows, 1))
    fitting = [
        name
        for name, rows in found.items()
        if any(names_all(cells, keys) for _, cells in rows[:MAX_TITLE_LINES])
    ]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {listing(fitting)} all hold a table; set sheet.")
    if not fitting:
        raise InputError(f"{path} has no sheet with the columns {listing(keys)}.")
    return found[fitting[0]]


def parquet_rows(path: Path, file: IO[bytes], decimal: str) -> Rows:
    """A column of lists becomes a column for each place."""
    import pyarrow as pa
    from pyarrow import parquet

    with _as(path, "a Parquet file", pa.ArrowException):
        opened = parquet.ParquetFile(file)
        _check_cells(path, opened.metadata.num_rows * opened.metadata.num_columns)
        table = opened.read(use_threads=False)
        names = [name for name in table.column_names if not name.startswith("__index_level_")]
        if len(set(names)) < len(names):
            raise InputError(f"{path}: two columns are named {max(names, key=names.count)!r}.")
        return _spread(path, {name: table[name].to_pylist() for name in names}, decimal)


def npz_rows(path: Path, file: IO[bytes], decimal: str) -> Rows:
    """Each array is a column, or with two dimensions several. Pickles are never loaded."""
    with _as(path, "an npz file of numbers and strings (object arrays are pickles)", MemoryError):
        _check_unpacked(path, file)
        with np.load(file, allow_pickle=False) as stored:
            arrays = {name: np.asarray(stored[name]) for name in stored.files}
    _check_cells(path, sum(array.size for array in arrays.values()))
    for name, array in arrays.items():
        if array.ndim not in (1, 2):
            raise InputError(f"{path}: {name!r} has shape {array.shape}, not one row a recording.")
    return _spread(path, {name: array.tolist() for name, array in arrays.items()}, decimal)


def _spread(path: Path, columns: Mapping[str, list[Any]], decimal: str) -> Rows:
    """The table as rows of cells, with the header as row 0."""
    if len({len(values) for values in columns.values()}) > 1:
        lengths = listing(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"{path}: the columns differ in length: {lengths}.")
    spelt = []
    for name, values in columns.items():
        width = max((len(value) for value in values if isinstance(value, list)), default=0)
        if not width:
            spelt.append([name.strip(), *(_spell(value, decimal) for value in values)])
        for place in range(width):
            cells = (value[place] if place < len(value or ()) else None for value in values)
            spelt.append([f"{name.strip()}{place}", *(_spell(cell, decimal) for cell in cells)])
    return list(enumerate(map(list, zip(*spelt, strict=True))))


def _spell(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0").replace(".", decimal)
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return "" if text is None else str(text).strip()


def _check_unpacked(path: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
    file.seek(0)


def _check_cells(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} has {cells:,} cells, and the limit is {MAX_CELLS:,}.")


@contextmanager
def _as(path: Path, kind: str, error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (error, OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is empty, cut short, or not {kind}.") from None
