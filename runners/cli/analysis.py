"""Results over seeds and tasks: `table`, `compare` and `plot`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ...core.basics.errors import InputError
from .options import Db, Format, Where

Studies = Annotated[list[str], Argument(metavar="STUDY...")]
Metrics = Annotated[list[str] | None, Option("--metric", metavar="NAME", help="Repeatable.")]
Better = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]lower|higher", help="The direction of every metric, or of one."),
]
Pool = Annotated[str, Option(metavar="KEY,...", help="Average configs that differ in these.")]
Over = Annotated[
    str, Option(metavar="KEY,...", help="Aggregate over the tasks that these settings name.")
]
Normalise = Annotated[
    Path | None, Option(metavar="FILE", help="A table of each task's low and high score.")
]
Stat = Annotated[
    Literal["mean", "iqm", "median", "optimality-gap", "all"],
    Option(help="iqm is the interquartile mean; all shows the four side by side."),
]
Names = Annotated[
    list[str] | None,
    Option("--name", metavar="OLD=NEW", help="A display name for a key or a value; repeatable."),
]
Order = Annotated[str, Option(metavar="VALUE,...", help="The values that come first, in order.")]
Limits = Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="An axis's range.")]
AxisLabel = Annotated[str | None, Option(metavar="TEXT", help="An axis's title.")]


def table(
    studies: Studies,
    metrics: Metrics = None,
    where: Where = None,
    rows: Annotated[
        str, Option(metavar="KEY,...", help="Default: method, and settings that vary.")
    ] = "",
    columns: Annotated[
        str, Option(metavar="KEY,...", help="Default: metric, and what else varies.")
    ] = "",
    pool: Pool = "",
    over: Over = "",
    normalise: Normalise = None,
    stat: Stat = "mean",
    spread: Annotated[
        Literal["ci", "sd", "se", "bootstrap", "none"] | None,
        Option(help="Default: ci, a 95% t interval; over tasks or with --stat, bootstrap."),
    ] = None,
    digits: Annotated[int, Option(min=1, max=17, metavar="N", help="Significant digits.")] = 3,
    better: Better = None,
    names: Names = None,
    order: Order = "",
    headings: Annotated[
        Literal["flat", "grouped"] | None,
        Option(help="Default: grouped, once any option for print is given."),
    ] = None,
    percent: Annotated[bool, Option("--percent", help="Show every metric × 100.")] = False,
    percent_of: Annotated[
        list[str] | None, Option(metavar="NAME", help="Show this metric × 100; repeatable.")
    ] = None,
    decimals: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]N", help="Fixed decimals, for every metric or for one."),
    ] = None,
    spread_as: Annotated[
        Literal["plus-minus", "brackets"] | None, Option(help="How the spread is written.")
    ] = None,
    arrows: Annotated[bool, Option("--arrows", help="Show each metric's direction.")] = False,
    second_best: Annotated[
        bool, Option("--second-best", help="Underline the second best.")
    ] = False,
    counts: Annotated[
        Literal["cells", "notes"] | None,
        Option(help="Where n goes. Default: cells, unless the notes go in the caption."),
    ] = None,
    notes: Annotated[Literal["below", "caption"], Option(help="Where the notes go.")] = "below",
    caption: Annotated[str | None, Option(metavar="TEXT", help="Makes LaTeX a float.")] = None,
    label: Annotated[str | None, Option(metavar="tab:NAME", help="For \\ref.")] = None,
    wide: Annotated[bool, Option("--wide", help="Span both columns of a page.")] = False,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Aggregate results over seeds, or over tasks, into a table."""
    from ...core.analysis.tables import render
    from ...core.analysis.tables.grid import Layout
    from ...core.analysis.tables.style import Style
    from ...db import questions
    from ...db.engine.migrate import open_database
    from ..terminal import describe

    style = Style(
        names=_display_names(names),
        order=_keys(order),
        headings=headings,
        percent=percent or percent_of or False,
        decimals=_decimals(decimals),
        spread_as=spread_as,
        arrows=arrows,
        second_best=second_best,
        counts=counts,
        notes=notes,
        caption=caption,
        label=label,
        wide=wide,
    )
    keys, way = (_keys(rows), _keys(columns), _keys(pool)), _for_all_or_each(better)
    layout = Layout(*keys, stat, spread, digits, way, _keys(over), normalise, style)
    with open_database(db).read() as connection:
        grid = questions.table(connection, studies, metrics or (), where, layout)
    if form == "table":
        describe.table(grid)
    else:
        sys.stdout.write(render.write(grid, form))


def compare(
    a: Annotated[
        str,
        Argument(metavar="A", help="A run, a config's hash, a study, a method, or KEY=VALUE,..."),
    ],
    b: Annotated[str, Argument(metavar="B")],
    studies: Annotated[
        list[str] | None, Option("--study", metavar="NAME", help="Look only here; repeatable.")
    ] = None,
    metrics: Metrics = None,
    where: Where = None,
    by: Annotated[
        Literal["seed", "unit"] | None,
        Option(help="What pairs values. Default: seed; for two runs, unit."),
    ] = None,
    pool: Annotated[
        str, Option(metavar="KEY,...", help="Set aside these settings, which follow the seed.")
    ] = "",
    over: Over = "",
    normalise: Normalise = None,
    stat: Annotated[
        Literal["mean", "iqm", "median", "optimality-gap"], Option(help="Used with --over.")
    ] = "mean",
    better: Better = None,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Compare two runs, configs or methods, and say whether that is fair."""
    from ...core.analysis.tables.grid import Layout
    from ...db import questions
    from ...db.engine.migrate import open_database
    from ..terminal import describe

    layout = Layout(
        pool=_keys(pool),
        statistic=stat,
        better=_for_all_or_each(better),
        over=_keys(over),
        normalise=normalise,
    )
    asked = (studies or (), metrics or (), where, by, layout)
    with open_database(db).read() as connection:
        describe.comparison(questions.sides(connection, (a, b), *asked).compared(), form)


def plot(
    studies: Studies,
    metrics: Annotated[
        list[str], Option("--metric", metavar="NAME", help="A curve or a result; repeatable.")
    ],
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A .pdf, .svg or .png; repeatable. Default: plot.pdf."),
    ] = None,
    kind: Annotated[
        Literal["curve", "sweep", "seeds", "units", "aggregate", "profile"] | None,
        Option(help="Default: what suits the metric, --x and --over."),
    ] = None,
    where: Where = None,
    x: Annotated[
        str | None,
        Option(
            "--x",
            metavar="KEY",
            help="A sweep's setting or axis. With --kind curve, another curve or elapsed_s.",
        ),
    ] = None,
    color: Annotated[
        str, Option(metavar="KEY,...", help="Default: method, and settings that vary.")
    ] = "",
    facet: Annotated[str, Option(metavar="KEY,...", help="A panel for each value.")] = "",
    pool: Pool = "",
    band: Annotated[
        Literal["ci", "sd", "se", "range", "none", "each"],
        Option(help="Over seeds. ci is a 95% interval; each draws every seed's curve."),
    ] = "ci",
    smooth: Annotated[
        float, Option(metavar="S", help="Below 1, the weight of the past; from 2, so many points.")
    ] = 0,
    over: Over = "",
    normalise: Normalise = None,
    stat: Stat = "mean",
    log: Annotated[Literal["x", "y", "xy"] | None, Option(help="The axes on a log scale.")] = None,
    xlabel: AxisLabel = None,
    ylabel: AxisLabel = None,
    xlim: Limits = None,
    ylim: Limits = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="Above the whole figure.")] = None,
    names: Names = None,
    order: Order = "",
    no_note: Annotated[
        bool, Option("--no-note", help="Leave out the line that says what is drawn.")
    ] = False,
    wrap: Annotated[int | None, Option(min=1, metavar="N", help="Panels in a row.")] = None,
    width: Annotated[
        str | None, Option(metavar="LENGTH", help="As printed, such as 3.25in or 8.5cm.")
    ] = None,
    height: Annotated[str | None, Option(metavar="LENGTH", help="Of each panel.")] = None,
    db: Db = None,
) -> None:
    """Draw curves, a sweep, seeds, units, aggregates or profiles, at a printed width."""
    from ...core.analysis.requests.plot import PlotRequest
    from ...core.analysis.tables.style import Style
    from ...dashboard.drawing import build, printed
    from ...db.engine.migrate import open_database
    from ..terminal import output

    asked = PlotRequest(
        kind=kind,
        x=x,
        color=_keys(color),
        facet=_keys(facet),
        pool=_keys(pool),
        band=band,
        smooth=smooth,
        over=_keys(over),
        normalise=normalise,
        stat=stat,
        log=log,
        xlabel=xlabel,
        ylabel=ylabel,
        xlim=xlim,
        ylim=ylim,
        title=title,
        style=Style(_display_names(names), _keys(order)),
        note=not no_note,
        wrap=wrap,
        width=width,
        height=height,
    )
    files = out or [Path("plot.pdf")]
    with open_database(db).read() as connection:
        chart = build.figure(connection, studies, metrics, where, asked).chart
    printed.save(chart, files)
    output.lines(chart.notes)
    output.note(f"Wrote {', '.join(map(str, files))}.")


def _keys(text: str) -> list[str]:
    return [key.strip() for key in text.split(",") if key.strip()]


def _for_all_or_each(texts: list[str] | None) -> str | dict[str, str]:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return {name: value for name, _, value in (text.rpartition("=") for text in texts or ())}


def _decimals(texts: list[str] | None) -> int | dict[str, int] | None:
    if not all(re.fullmatch(r"(.+=)?[0-9]{1,2}", text) for text in texts or ()):
        raise InputError("Expected --decimals N, or --decimals NAME=N for each metric.")
    given = _for_all_or_each(texts)
    return int(given) if isinstance(given, str) else {k: int(n) for k, n in given.items()} or None


def _display_names(texts: list[str] | None) -> dict[str, str]:
    """An old name that holds an = goes in double quotes."""
    names = {}
    for text in texts or ():
        if not (parts := re.fullmatch(r'(?:"([^"]*)"|([^=]*))=(.*)', text, re.S)):
            raise InputError(f"Expected --name OLD=NEW, but got {text!r}.")
        names[parts[1] or (parts[2] or "").strip()] = parts[3].strip()
    return names
