"""The columns of a Lance table, which stable-worldmodel writes by default."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, unreadable
from ...basics.extras import require
from ...basics.hashing import digest
from .. import stored
from ..decoders import NoFrameError, cell_pixels
from ..frames import Clip, FrameFile, frame_shape
from ..roles import Found
from . import flat
from .arrow_columns import cell_values
from .selection import Selection, Stored


def tables_in(folder: Path) -> list[Path]:
    """The folder if it is a table, or else the tables that it holds."""
    every = [folder] if (folder / "_versions").is_dir() else sorted(folder.glob("*.lance"))
    return [each for each in every if each.is_dir()]


def read(tables: list[Path], selection: Selection) -> Found:
    """The latest version of a table. Episodes that are appended later do not disturb it."""
    if len(tables) > 1:
        raise InputError(f"{tables[0].parent} has several tables; give one of {listing(tables)}.")
    path, arrays = tables[0], {}
    with unreadable(path, "a Lance table"):
        table = require("lance", "Reading Lance").dataset(str(path.resolve()))
        parts = [
            f"data/{file.path}" for each in table.get_fragments() for file in each.data_files()
        ]
        files, rows = FrameFile.at(path, parts), table.count_rows()
        if not rows:
            raise InputError(f"{path} has no episodes.")
        first = table.take([0])  # head would read far ahead
        for name in table.schema.names:
            if not isinstance(first[name][0].as_py(), bytes):
                one = cell_values(first[name].combine_chunks())
                arrays[name] = Stored((rows, *one.shape[1:]), one.dtype, partial(_all, table, name))
                continue
            try:
                shape = frame_shape(cell_pixels(first[name][0]).shape)
            except NoFrameError as error:
                selection.skip(path, name, error.holds)
            else:
                clip = partial(_clip, table, files, name, shape)
                arrays[name] = Stored((rows, *shape), np.dtype(np.uint8), clip)
        return flat.read(path.resolve(), arrays, selection)


def _all(table: Any, name: str) -> Any:
    values = cell_values(table.to_table(columns=[name])[name].combine_chunks())
    return values.astype(str) if isinstance(values[0], str) else values


def _clip(table: Any, files: FrameFile, name: str, shape: tuple[int, int, int]) -> Clip:
    """Lance reads only from a folder, so frames that go into the database do so as Arrow."""
    from pyarrow import ipc

    rows = np.arange(table.count_rows())
    if files.size > stored.SMALL_FILES_BYTES:
        return Clip(files, shape, rows, "lance", f"{table.version}/{name}")
    column, content = table.scanner(columns=[name], batch_size=64).to_reader(), io.BytesIO()
    # Lance keeps a repeated picture once, so a plain copy could be many times its size.
    with ipc.new_file(
        content, column.schema, options=ipc.IpcWriteOptions(compression="zstd")
    ) as out:
        for batch in column:
            out.write_batch(batch)
    sha256 = digest([files.sha256, table.version, name])
    copy = FrameFile(name, sha256, content.tell(), data=content.getvalue())
    return Clip(copy, shape, rows, "column", name)
