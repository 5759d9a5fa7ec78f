"""The keys of a paper file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from ...core.analysis.curves import Band
from ...core.analysis.requests.plot import Kind
from ...core.analysis.summary import Spread, Statistic
from ...core.analysis.tables.style import MOST_DECIMALS, Counts, Headings, Notes, SpreadAs
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError
from ...core.basics.text import read_toml
from ...core.settings.config import Config, validate

Names = str | tuple[str, ...]
Values = tuple[str | int | float | bool, ...]
Digits = Annotated[int, Field(ge=1, le=17)]
Decimals = Annotated[int, Field(ge=0, le=MOST_DECIMALS)]

MOST_ENTRIES = 2000


class OfResults(Config):
    """What tables, figures and numbers share."""

    studies: Names = ()
    """Default: those at the top of the file."""
    metric: Names = ()
    """One, or a list."""
    where: Names | dict[str, Any] = ()
    """A filter, a list of them, or a table of keys and values."""
    pool: Names = ()
    """Average configs that differ in these."""
    over: Names = ()
    """Aggregate over the tasks that these settings name."""
    normalise: str | None = None
    """A table of each task's low and high score, relative to the paper file."""
    stat: Statistic | Literal["all"] | tuple[Statistic, ...] = "mean"
    """A statistic, or a list of them."""


class Table(OfResults):
    """As the options of `worldlab table`."""

    rows: Names = ()
    columns: Names = ()
    spread: Spread | None = None
    digits: Digits = 3
    better: str | dict[str, str] | None = None
    """lower or higher, or a table with one for each metric."""
    order: Values = ()
    """Comes before the file's own."""
    headings: Headings = "grouped"
    percent: bool | Names = False
    """true, or the metrics to show × 100."""
    decimals: Decimals | dict[str, Decimals] | None = None
    """A number, or a table with one for each metric."""
    spread_as: SpreadAs | None = None
    arrows: bool = False
    second_best: bool = False
    counts: Counts | None = None
    notes: Notes = "below"
    caption: str | None = None
    label: str | None = None
    """Default: tab:NAME, if there is a caption."""
    wide: bool = False


class Figure(OfResults):
    """As the options of `worldlab plot`."""

    kind: Kind | None = None
    x: str | None = None
    color: Names = ()
    facet: Names = ()
    band: Band = "ci"
    smooth: float = 0
    log: Literal["x", "y", "xy"] | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: tuple[float, float] | None = None
    ylim: tuple[float, float] | None = None
    title: str | None = None
    order: Values = ()
    """Comes before the file's own."""
    note: bool = True
    """Whether a line beneath says what is drawn."""
    wrap: int | None = None
    width: str | float | None = None
    height: str | float | None = None


class Query(Config):
    """A table from SQL."""

    sql: str | None = None
    """One SELECT over the views."""
    named: str | None = None
    """Or the name of a shipped or saved query."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """A value for each :NAME."""
    digits: Digits = 3
    decimals: Decimals | None = None
    caption: str | None = None
    label: str | None = None
    """Default: tab:NAME, if there is a caption."""
    wide: bool = False


class Number(OfResults):
    """One cell of a table, one row of a comparison, or one value from SQL."""

    compare: tuple[str, str] | None = None
    """A and B, as for `worldlab compare`."""
    by: Literal["seed", "unit"] | None = None
    """What pairs the values of a comparison."""
    sql: str | None = None
    """A query that gives one value."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """A value for each :NAME."""
    show: Literal["value", "full", "spread", "low", "high", "n", "p", "p-better"] = "value"
    """full is the value with its spread. The value of a comparison is A − B."""
    spread: Spread | None = None
    spread_as: SpreadAs | None = None
    better: Literal["lower", "higher"] | None = None
    digits: Digits = 3
    decimals: Decimals | None = None
    percent: bool = False
    """× 100. Write the % sign in your text."""


class PaperFile(Config):
    """The top of the file."""

    out: str = "generated"
    """The folder to write, relative to the paper file."""
    studies: Names = ()
    """For every entry that names none."""
    order: Values = ()
    """The values that come first, in order."""
    names: dict[str, str] = Field(default_factory=dict)
    """A display name for any key or value."""
    tables: dict[str, Any] = Field(default_factory=dict)
    """Each becomes tables/NAME.tex, .md and .csv."""
    figures: dict[str, Any] = Field(default_factory=dict)
    """Each becomes figures/NAME.pdf, .svg and .png."""
    queries: dict[str, Any] = Field(default_factory=dict)
    """Each becomes queries/NAME.tex, .md and .csv."""
    numbers: dict[str, Any] = Field(default_factory=dict)
    """Each becomes the macro \\NAME in numbers.tex."""


@dataclass(frozen=True)
class Paper:
    """A paper file, with every entry checked."""

    path: Path
    top: PaperFile
    tables: dict[str, Table]
    figures: dict[str, Figure]
    queries: dict[str, Query]
    numbers: dict[str, Number]

    @property
    def folder(self) -> Path:
        """Where the files go."""
        return self.beside(self.top.out)

    def beside(self, name: str) -> Path:
        """A path as the file gives it."""
        return self.path.parent / Path(name.replace("\\", "/")).expanduser()


Entry = TypeVar("Entry", bound=Config)


def read(path: Path) -> Paper:
    """Raises InputError, naming the file and the entry."""
    values = _dotted(read_toml(path), "names")
    try:
        top = validate(PaperFile, values, "key")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not 0 < sum(map(len, (top.tables, top.figures, top.queries, top.numbers))) <= MOST_ENTRIES:
        raise InputError(
            f"{path} must have from 1 to {MOST_ENTRIES:,} entries, such as [tables.main]."
        )

    def entries(model: type[Entry], section: str, pattern: str, rule: str) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for name, keys in values.get(section, {}).items():
            try:
                if not re.fullmatch(pattern, name):
                    raise InputError(rule)
                if not isinstance(keys, dict):
                    raise InputError("Expected a table of keys.")
                if model is not Number and name.lower() in map(str.lower, found):
                    raise InputError("Another has this name but for its case, as its files would.")
                found[name] = validate(model, _dotted(keys, "where", "decimals", "better"), "key")
            except InputError as error:
                raise InputError(f"{path}, [{section}.{name}]: {error}") from None
        return found

    files = ("[A-Za-z0-9_-]{1,80}", "A name has up to 80 letters, digits, - and _.")
    macros = ("(?!end)[A-Za-z]{1,80}", "A LaTeX macro has only letters, and cannot start with end.")
    return Paper(
        path,
        top,
        entries(Table, "tables", *files),
        entries(Figure, "figures", *files),
        entries(Query, "queries", *files),
        entries(Number, "numbers", *macros),
    )


def _dotted(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    """TOML reads an unquoted optim.lr as a table in a table, but under these keys it is a name."""
    return values | {key: flatten(values[key]) for key in keys if isinstance(values.get(key), dict)}
