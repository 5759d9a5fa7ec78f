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
from . import extra_rows, typed_tables
from .dataset_file import TextTables
from .file_table import IN_DOUBT, Cells, FileTable, doubt, folded_name, number, spelt
from .typed_tables import MAX_TABLE_BYTES, Columns

MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t|"


class NoHeaderError(InputError):
    """No row of a file names the wanted columns."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a table must have, in any case: `keys` as text, and `numbers`."""

    keys: Sequence[str] = ()
    numbers: Sequence[str] = ()
    others_but: Sequence[str] | None = None
    """If given, every other column is one of numbers too, except these."""
    if_there: Sequence[str] = ()
    """Further keys, which a table need not have."""
    aliases: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """Other headings that a column may have, in lower case."""
    remedy: str = "set {} in the dataset file"
    """How the user can settle the `sheet` or the `decimal`, either of which goes in the braces."""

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
    return _taken(path, found, wanted, text.decimal)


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
        remedy = wanted.remedy.format("sheet")
        raise InputError(f"{path}: the sheets {listing(tops)} all hold a table; {remedy}.")
    if not tops:
        every = (cells for rows in sheets.values() for cells in rows[:MAX_TITLE_LINES])
        absent = min(map(wanted.absent, every), key=len, default=wanted.absent([]))
        raise NoHeaderError(f"{path} has no sheet with the columns {listing(absent)}.")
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
        raise NoHeaderError(f"{where}: {unknown('column', absent[0], nearest[1])}")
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
            only = f": {spelt(cells[0])[:40]!r}" if len(cells) == 1 else ""
            raise InputError(
                f"{path}, {word} {place}: expected {width} cells, but found {len(cells)}{only}."
            )
    return [(header[i], [row[i] for row in rows.values()]) for i in range(width)], list(rows)


def _taken(path: Path, found: _Found, wanted: Wanted, given: str | None) -> FileTable:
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
    keys, remedy = {key: at[key] for key in wanted.keys}, wanted.remedy.format("decimal")
    # In text, a key that is a number shows the decimal mark if no feature does.
    shown = [columns[i] for i in (*sorted(numbers), *(keys.values() if found.delimiter else ()))]
    decimal = given or _decimal_mark(path, shown, found.delimiter, remedy)
    keys = _optional(wanted.if_there, header) | keys
    features, rows, units = {header[index]: index for index in sorted(numbers)}, found.rows, {}
    of_keys = [columns[index] for index in keys.values()]
    if extra_rows.has_units(of_keys, [columns[index] for index in numbers], decimal):
        units = {name: columns[index][0] for name, index in features.items()}
        columns, rows = [cells[1:] for cells in columns], rows[1:]
    totals = ""
    if (label := extra_rows.totals_label(columns, keys.values())) is not None:
        totals = f"{path}, {found.word} {rows[-1]}, column {header[label]!r}"
        if not extra_rows.is_summed([columns[index] for index in numbers], decimal):
            raise InputError(f"{totals}: remove this row of totals, or rename it.")
        columns, rows = [cells[:-1] for cells in columns], rows[:-1]
    return FileTable(
        path,
        {key: [spelt(cell, decimal) for cell in columns[index]] for key, index in keys.items()},
        {name: columns[index] for name, index in features.items()},
        rows,
        found.word,
        decimal,
        advice=advice,
        if_in_doubt="" if given else remedy,
        units=units,
        totals=totals,
    )


def _optional(keys: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Where a header has any of these keys. Of two such as N and n, it has the one spelt so."""
    folded = {folded_name(key): key for key in keys}
    named = (name if name in keys else folded.get(folded_name(name)) for name in header)
    found = {key: index for index, key in enumerate(named) if key}
    return {key: found[key] for key in keys if key in found}


def _decimal_mark(path: Path, columns: Iterable[Cells], delimiter: str | None, remedy: str) -> str:
    """The mark of the first number that shows which it is; 1,234 does not."""
    doubtful = None
    every = (cell for cells in columns if isinstance(cells, list) for cell in cells)
    for cell in (each for each in every if isinstance(each, str) and ("," in each or "." in each)):
        if IN_DOUBT.fullmatch(cell) and ("," in cell or delimiter == ";"):
            doubtful = cell
            continue
        for mark in (each for each in ".," if number(cell, each, grouped=True) is not None):
            return mark
    if doubtful:
        raise InputError(f"{path}: {doubt(doubtful, remedy)}")
    return "."
