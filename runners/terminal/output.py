"""Data goes to stdout and progress to stderr. Users' text is never read as markup."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from ...core.basics import formats

VERDICT_STYLES = {
    "holds": "green",
    "fails": "red",
    "lacks evidence": "yellow",
    "too short to judge": "yellow",
    "fails as designed": "dim",
}

_UNWRAPPED = 10_000

out = Console(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _UNWRAPPED
)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def plain(value: Any, style: str = "") -> Text:
    """A value with no control character that a terminal would obey."""
    if isinstance(value, formats.Bold):  # starred too, since a pipe drops the style
        return plain(f"{value} *", "bold")
    if isinstance(value, formats.Underlined):
        return plain(f"{value} (2nd)", "underline")
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", formats.cell(value)), style)


def note(*texts: str) -> None:
    """Print a line for each on stderr."""
    for text in texts:
        err.print(plain(text))


@contextmanager
def counting(doing: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr, and a way to tell it how much is done of how much."""
    columns = (doing, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def lines(texts: Iterable[str]) -> None:
    """Print sentences on stdout."""
    for text in texts:
        out.print(plain(text))


def heading(text: str) -> None:
    """Print a bold line after a blank one."""
    out.print(plain(f"\n{text}", "bold"))


def table(columns: Sequence[str], rows: formats.Rows, form: str = "table") -> None:
    """Print rows in any format. The terminal's table folds long text, and never cuts it."""
    if form != "table":
        sys.stdout.write(formats.WRITERS[form](columns, rows))
        return
    laid_out = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        show_header=any(columns),
    )
    for name, numeric in zip(columns, formats.numeric_columns(columns, rows), strict=True):
        laid_out.add_column(plain(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        laid_out.add_row(*map(plain, row))
    grid(laid_out)


def grid(laid_out: Table) -> None:
    """Print a table with no spaces at the ends of its lines."""
    with out.capture() as captured:
        out.print(laid_out)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def records(columns: Sequence[str], rows: Sequence[Mapping[str, Any]], form: str = "table") -> None:
    """Print the named columns of some rows."""
    table(columns, [[row[column] for column in columns] for row in rows], form)


def pairs(values: Mapping[str, Any]) -> None:
    """Names beside values, leaving out those that are None."""
    table(
        ["", ""], [[key, formats.cell(value)] for key, value in values.items() if value is not None]
    )
