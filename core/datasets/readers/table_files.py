"""Read a table from a file: find its header among any titles, and take the wanted columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ...basics.errors import InputError, listing, unknown
from ...basics.text import decode, read_bytes
from . import typed_tables
from .dataset_file import TextTables
from .file_table import Cells, FileTable, folded_name, number, spelt
from .typed_tables import MAX_TABLE_BYTES, Columns

MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t|"
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


@dataclass(frozen=True)
class Wanted:
    """The columns that a table must have, in any case: `keys` as text, and `numbers`."""

    keys: Sequence[str] = ()
    numbers: Sequence[str] = ()
    others_but: Sequence[str] | None = None
    """If given, every other column is one of numbers too, except these."""
    if_there: Sequence[str] = ()
    """Further keys, spelt just so, which a table need not have."""
    aliases: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """Other headings that a column may have, in lower case."""

    def position(self, name: str, header: Cells) -> int | None:
        """Where a header has a column, if it does."""
        folded, alias = list(map(folded_name, header)), self.aliases.get(name)
        if folded_name(name) in folded:
            return folded.index(folded_name(name))
        return next((i for i, each in enumerate(folded) if alias and alias.fullmatch(each)), None)

    def absent(self, header: Cells) -> list[str]:
        """The columns that a row lacks, to be the header."""
        return [name for name in (*self.keys, *self.numbers) if self.position(name, header) is None]


class _Found(NamedTuple):
    """Every column of a file. `top` is the header's place, and `rows` has each other row's."""

    columns: Columns
    rows: Sequence[int]
    top: int = 0
    word: str = "row"
    delimiter: str | None = None


def read_table(path: Path, wanted: Wanted, text: TextTables, sheet: str | None = None) -> FileTable:
    """The suffix gives the format."""
    return parse_table(path, read_bytes(path, MAX_TABLE_BYTES), wanted, text, sheet)


def parse_table(
    path: Path,
    data: bytes,
    wanted: Wanted,
    text: TextTables,
    sheet: str | None = None,
    *,
    quickly: bool = False,
) -> FileTable:
    """`quickly` leaves plain comma-separated numbers to Arrow, which would read an id 007 as 7."""
    match path.suffix.lower():
        case ".xlsx":
            found = _of_workbook(path, typed_tables.sheets(path, data, sheet), wanted)
        case ".parquet":
            found = _of_columns(path, typed_tables.parquet(path, data), wanted)
        case ".npz":
            found = _of_columns(path, typed_tables.npz(path, data), wanted)
        case _:
            if quickly and (plain := typed_tables.plain_csv(data)):
                found = _of_columns(path, plain, wanted)
            else:
                found = _of_text(path, decode(path, data, text.encoding), wanted)
            unfinished = not data.rstrip(b"\0").endswith((b"\n", b"\r"))
            return replace(_taken(path, found, wanted, text.decimal), unfinished=unfinished)
    return _taken(path, found, wanted, text.decimal or ".")


def _of_text(path: Path, text: str, wanted: Wanted) -> _Found:
    """The delimiter is the one under which some line names the columns."""
    top = re.split(r"\r\n?|\n", text, maxsplit=MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    candidates = [
        (line, cells, delimiter)
        for line, content in enumerate(top, start=1)
        for delimiter in _DELIMITERS
        for _, cells in _split(path, content, delimiter)
    ]
    line, header, delimiter = _header(path, candidates, wanted, "line")
    body = (row for row in _split(path, text, delimiter) if row[0] > line)
    return _Found(*_columns(path, header, body, "line"), line, "line", delimiter)


def _of_workbook(path: Path, sheets: Mapping[str, list[Cells]], wanted: Wanted) -> _Found:
    """The table of the only sheet that has the wanted columns."""
    tops = {
        name: top
        for name, rows in sheets.items()
        for top, cells in reversed(list(enumerate(rows[:MAX_TITLE_LINES], start=1)))
        if not wanted.absent(cells)
    }
    if len(tops) > 1:
        raise InputError(f"{path}: the sheets {listing(tops)} all hold a table; set sheet.")
    if not tops:
        raise InputError(f"{path} has no sheet with the columns {listing(wanted.absent([]))}.")
    name, top = tops.popitem()
    header, *body = sheets[name][top - 1 :]
    return _Found(*_columns(path, header, enumerate(body, start=top + 1), "row"), top)


def _of_columns(path: Path, columns: Columns, wanted: Wanted) -> _Found:
    header, body = [name for name, _ in columns], [cells for _, cells in columns]
    _header(path, [(0, header, "")], wanted, "row")
    if all(isinstance(cells, list) for cells in body):  # so some rows may be blank
        return _Found(*_columns(path, header, enumerate(zip(*body, strict=True), start=1), "row"))
    return _Found(columns, range(1, len(body[0]) + 1))


def _split(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _header(
    path: Path, candidates: Sequence[tuple[int, list[str], str]], wanted: Wanted, word: str
) -> tuple[int, list[str], str]:
    """The first that names every wanted column. Each is a place, its cells and their delimiter."""
    if not (filled := [each for each in candidates if any(each[1])]):
        raise InputError(f"{path} is empty, or has no header in its first {MAX_TITLE_LINES} lines.")
    nearest = min(filled, key=lambda each: (len(wanted.absent(each[1])), each[0], -len(each[1])))
    if absent := wanted.absent(nearest[1]):
        where = _where(path, word, nearest[0])
        raise InputError(f"{where}: {unknown('column', absent[0], nearest[1])}")
    return nearest


def _where(path: Path, word: str, top: int) -> str:
    """Where a header is. Names that are stored apart from the rows have no place."""
    return f"{path}, {word} {top}" if top else str(path)


def _columns(
    path: Path, header: Cells, body: Iterable[tuple[int, Cells]], word: str
) -> tuple[Columns, list[int]]:
    """The rows that are not blank as columns, and the place of each of those rows."""
    width = max((i + 1 for i, name in enumerate(header) if name != ""), default=0)
    rows = {place: cells for place, cells in body if any(cell != "" for cell in cells)}
    for place, cells in rows.items():
        if len(cells) < width or any(cell != "" for cell in cells[width:]):
            raise InputError(
                f"{path}, {word} {place}: expected {width} cells, but found {len(cells)}."
            )
    return [(header[i], [row[i] for row in rows.values()]) for i in range(width)], list(rows)


def _taken(path: Path, found: _Found, wanted: Wanted, decimal: str | None) -> FileTable:
    header = [name.strip() if isinstance(name, str) else spelt(name) for name, _ in found.columns]
    columns, folded = [cells for _, cells in found.columns], list(map(folded_name, header))
    where = _where(path, found.word, found.top)
    for index, name in enumerate(folded):
        if name and name in folded[:index]:
            raise InputError(f"{where}: two columns are named {name!r}.")
    if not found.rows:
        raise InputError(f"{path} has a header but no rows.")
    at = {name: wanted.position(name, header) or 0 for name in (*wanted.keys, *wanted.numbers)}
    numbers, advice = {at[name] for name in wanted.numbers}, ""
    if wanted.others_but is not None:
        for index in (i for i, name in enumerate(header) if not name):
            if any(cell != "" for cell in columns[index]):
                raise InputError(
                    f"{where}: column {index + 1} has values but no name; "
                    "name it, or remove it if it only numbers the rows."
                )
        left_out = {"", *map(folded_name, [*wanted.keys, *wanted.others_but])}
        if not (numbers := numbers | {i for i, name in enumerate(folded) if name not in left_out}):
            raise InputError(f"{path} has no feature columns.")
        advice = " A column that is no feature can be listed under ignore."
    features = {header[index]: columns[index] for index in sorted(numbers)}
    keys = {key: columns[at[key]] for key in wanted.keys}
    # A key that is a number shows the decimal mark if no feature does.
    decimal = decimal or _decimal_mark(path, [*features.values(), *keys.values()], found.delimiter)
    keys = {key: columns[header.index(key)] for key in wanted.if_there if key in header} | keys
    texts = {key: [spelt(cell, decimal) for cell in cells] for key, cells in keys.items()}
    return FileTable(path, texts, features, found.rows, found.word, decimal, advice=advice)


def _decimal_mark(path: Path, columns: Iterable[Cells], delimiter: str | None) -> str:
    """The mark of the first number that shows which it is; 1,234 does not."""
    doubtful = None
    texts = (cell for cells in columns if delimiter for cell in cells)
    for cell in (text for text in texts if "," in text or "." in text):
        mark = "," if "," in cell else "."
        if _GROUPED.fullmatch(cell) and (mark == "," or delimiter == ";"):
            doubtful = cell
        elif number(cell, mark) is not None:
            return mark
    if doubtful:
        raise InputError(
            f"{path}: {doubtful!r} could have a decimal mark or a thousands separator; "
            'set decimal = "," or "." in the dataset file, or give an import --decimal.'
        )
    return "."
