"""What a table is asked to be. A field here is an option wherever a table can be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, TypeAlias

from ...basics.errors import InputError
from .options import Keys, Several, by_metric, option, whole
from .shared import Naming, Ranking

Spread: TypeAlias = Literal["ci", "sd", "se", "bootstrap", "none"]

_DECIMALS = by_metric("N", partial(whole, least=0, most=15))


@dataclass(frozen=True, kw_only=True)
class Style(Naming):
    """The options for print. None changes a value, and the defaults give the plain table."""

    headings: Literal["flat", "grouped"] | None = option(
        None, "grouped has a row for each key.", unset="grouped, with any option for print"
    )
    percent: bool = option(False, "Show every metric × 100.")
    percent_of: Several = option((), "Show this metric × 100; one or several.")
    decimals: Annotated[int | Mapping[str, int] | None, _DECIMALS] = option(
        None, "Fixed decimals, for every metric or for each by name."
    )
    spread_as: Literal["plus-minus", "brackets"] | None = option(None, "How the spread is written.")
    arrows: bool = option(False, "Show each metric's direction.")
    second_best: bool = option(False, "Underline the second best.")
    counts: Literal["cells", "notes"] | None = option(
        None, "Where n goes.", unset="cells, unless the notes go in the caption"
    )
    notes: Literal["below", "caption"] = option("below", "Where the notes go.")
    caption: str | None = option(None, "Makes LaTeX a float.", "TEXT")
    label: str | None = option(None, "For \\ref.", "tab:NAME")
    wide: bool = option(False, "Span both columns of a page.")

    def __post_init__(self) -> None:
        if isinstance(self.percent, str | list | tuple | set):  # it names metrics
            object.__setattr__(self, "percent_of", self.percent)
            object.__setattr__(self, "percent", False)
        super().__post_init__()
        if self.label and not all(c.isascii() and (c.isalnum() or c in ":._-") for c in self.label):
            raise InputError(
                f"A label has only letters, digits and : . _ -, unlike {self.label!r}."
            )

    @property
    def for_print(self) -> bool:
        """Whether any of these options was given."""
        return bool(self.given().keys() & Style.options())

    @property
    def grouped(self) -> bool:
        """Whether each key of the columns has a row of headings to itself."""
        return self.headings == "grouped" if self.headings else self.for_print

    @property
    def counts_in_notes(self) -> bool:
        """Whether n leaves the cells."""
        return self.counts == "notes" if self.counts else self.notes == "caption"


@dataclass(frozen=True, kw_only=True)
class TableRequest(Style, Ranking):
    """As the options of `worldlab table`. Whatever varies gets rows or columns, named or not."""

    rows: Keys = option((), "The keys of the rows.", unset="method, and settings that vary")
    columns: Keys = option((), "The keys of the columns.", unset="metric, and what else varies")
    spread: Spread | None = option(
        None,
        "ci is a t interval, which suits a mean over seeds, and bootstrap suits the rest.",
        unset="95% interval",
    )
    digits: int = option(3, "Significant digits.", "N", within=(1, 17))
    card: bool = option(False, "The study's report card: a verdict and a result for each test.")

    def __post_init__(self) -> None:
        super().__post_init__()
        spread, others = self.shown_spread, [name for name in self.stat if name != "mean"]
        if self.over and spread not in ("bootstrap", "none"):
            raise InputError(
                f"The spread {spread} is over seeds; over tasks, use bootstrap or none."
            )
        if others and spread in ("ci", "se"):
            raise InputError(f"The spread {spread} is of a mean; with {others[0]}, use bootstrap.")
        if spread == "bootstrap" and self.spread_as == "plus-minus":
            raise InputError(
                "A bootstrap interval is not symmetric, so it cannot be written with ±."
            )

    @property
    def shown_spread(self) -> Spread:
        """The spread that was asked for, or else the one that suits the statistic."""
        return self.spread or ("bootstrap" if self.over or self.stat != ("mean",) else "ci")
