"""A column of times, as trackers write them and as spreadsheets save them again."""

import re
from datetime import UTC, datetime
from typing import Literal

from dateutil import parser

from ...core.basics.errors import InputError
from ...core.datasets.readers.file_table import FileTable, number

DateOrder = Literal["day-first", "month-first"]

# A date that could be read either way round. With dots, the day is always first.
_EITHER_WAY = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d\d")
# dateutil would take what a date lacks from today's, and the name of a zone for this machine's.
_WHOLE_DATE = re.compile(r"(\d+([/.-])\d+\2\d+|\d+\W+[a-z]+\W+\d+(?![\d:])|[a-z]+ \d+, \d+)", re.I)
_NAMED_ZONE = re.compile(r":\d\d.*\b(?!AM|PM|UTC$|GMT$)[A-Z]{2,5}\b")
# A spreadsheet counts days from 1899-12-30. These are the years from 1980 to 2100.
_SERIAL_OF_1970, _SERIALS = 25_569, (29_221, 73_051)


def moments(table: FileTable, column: str, order: DateOrder | None) -> list[float | None]:
    """Seconds since 1970 for each row. A time without a zone is in UTC."""
    order = order or _order(table, column)
    # Under another heading, such a number may as well be the seconds since a run began.
    of_dates = bool(re.search("(?i)created|date", column))
    found = []
    for row, cell in enumerate(table.keys[column]):
        if (count := number(cell, table.decimal)) is None:
            moment = _of_text(cell, order)
        elif of_dates and _SERIALS[0] <= count < _SERIALS[1]:
            moment = float(round((count - _SERIAL_OF_1970) * 86_400))
        else:
            scaled = (count / per_second for per_second in (1, 1e3, 1e6, 1e9))
            moment = next((each for each in scaled if 1e8 < each < 1e11), None)
        if cell and moment is None:
            wanted = "a time such as 2026-01-31T09:30:00Z, or seconds since 1970"
            raise table.refusal(row, column, wanted)
        found.append(moment)
    return found


def _order(table: FileTable, column: str) -> DateOrder:
    """The order that some date of the column shows, by a day past the 12th."""
    dates = [_EITHER_WAY.match(cell) for cell in table.keys[column]]
    pairs = {row: (int(date[1]), int(date[2])) for row, date in enumerate(dates) if date}
    for first, _ in (pair for pair in pairs.values() if max(pair) > 12):
        return "day-first" if first > 12 else "month-first"
    for row in (row for row, (first, second) in pairs.items() if first != second):
        raise InputError(
            f"{table.place(row, column)}: {table.keys[column][row]!r} could have the day or the "
            "month first; give --dates day-first or --dates month-first."
        )
    return "day-first"


def _of_text(cell: str, order: DateOrder) -> float | None:
    either = _EITHER_WAY.match(cell)
    if either and int(either[2 if order == "day-first" else 1]) > 12:
        return None  # dateutil would turn this one round
    day_first = order == "day-first" if either else bool(re.match(r"\d\d?\.", cell))
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        if not _WHOLE_DATE.match(cell) or _NAMED_ZONE.search(cell):
            return None
        try:
            moment = parser.parse(cell, dayfirst=day_first)
        except (ValueError, OverflowError):
            return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
