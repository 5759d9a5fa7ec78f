"""A table from a file of any format that we read, and a check of the cells that name things."""

import io
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ...basics.errors import InputError
from ...basics.text import check_name, decode, read_bytes
from . import typed_tables
from .dataset_file import TextTables
from .file_table import MAX_TABLE_BYTES, Table, Wanted, from_rows, parse_table


def read_table(
    path: Path, keys: Sequence[str], wanted: Wanted, text: TextTables, sheet: str | None
) -> Table:
    """The `keys` as text and the `wanted` columns as numbers. The suffix gives the format."""
    data, decimal = read_bytes(path, MAX_TABLE_BYTES), text.decimal or "."
    match path.suffix.lower():
        case ".xlsx":
            named = [*keys, *wanted.needed]
            rows = typed_tables.sheet_rows(path, io.BytesIO(data), named, sheet, decimal)
        case ".parquet":
            rows = typed_tables.parquet_rows(path, io.BytesIO(data), decimal)
        case ".npz":
            rows = typed_tables.npz_rows(path, io.BytesIO(data), decimal)
        case _:
            return parse_table(path, decode(path, data, text.encoding), keys, text.decimal, wanted)
    return from_rows(path, rows, keys, decimal, wanted)


def check_keys(columns: Sequence[str], tables: Sequence[Table]) -> None:
    """Refuse empty keys, and near twins such as 'Wood' and 'wood', which would split a group."""
    for column in columns:
        spellings: dict[str, str] = {}
        for table in tables:
            cells = table.keys.get(column, [])
            for cell in dict.fromkeys(cells):
                folded = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
                try:
                    if (twin := spellings.setdefault(folded, check_name("cell", cell))) != cell:
                        raise InputError(
                            f"{cell!r} is almost {twin!r}; spell them alike, or further apart."
                        )
                except InputError as error:
                    raise InputError(f"{table.place(cells.index(cell), column)}: {error}") from None
