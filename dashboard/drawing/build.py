"""From a request to its cells, its panels and their charts. Print and the pages both start here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import altair as alt
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.requests.plot import Kind, PlotRequest
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import correlations
from ...core.analysis.tables import notes as table_notes
from ...core.analysis.tables.grid import Grid
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.variants import MEASURE, OF_RESULTS, Row, Variant
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.read.curve_reader import CurveReader
from ...db.read.narrowing import narrow
from .marks import correlation, curves, results
from .panels import Limits, Panel, correlated, panels

_FOR_PRINT = Limits(panels=120, series=28)
_ON_A_PAGE, _CURVES_ON_A_PAGE = Limits(100_000, 100_000), Limits(100_000, 200)
_NEEDING_X = ("sweep", "scatter", "correlation")
_OVER_TASKS = ("curve", "sweep", "aggregate")


@dataclass(frozen=True)
class Drawing:
    """`request` has its kind. `variants` passed its filter, and `grid` has their cells."""

    request: PlotRequest
    variants: list[Variant]
    grid: Grid
    panels: list[Panel]
    reader: CurveReader

    def marks(self, panel: Panel, buckets: int = curves.BUCKETS) -> alt.LayerChart:
        """A panel's chart, before `axes.as_asked`. A curve is thinned to about so many buckets."""
        if panel.correlation:
            return correlation.points(panel.correlation, self.request, self._correlations)
        if (kind := self.request.kind) == "curve":
            return curves.over_steps(panel, self.request, self.reader, buckets)
        draw = {
            "sweep": results.sweep,
            "scatter": results.sweep,
            "units": results.unit_columns,
            "aggregate": results.intervals,
            "profile": curves.profile,
        }
        return draw.get(kind or "", results.rows)(panel, self.request)

    def description(self, charts: Sequence[alt.LayerChart]) -> str:
        """One or two sentences on what the lines, bands and marks of its charts are."""
        plot, cells = self.request, self.grid.cells.values()
        if self._correlations:
            return f"{correlations.EXPLAINED} {correlations.key_of(self._correlations)}"

        def span(sizes: set[int], noun: str) -> str:
            least, most = min(sizes), max(sizes)
            return count(most, noun) if least == most else f"{least} to {count(most, noun)}"

        among = span({cell.n for cell in cells}, "run" if plot.over else "seed")
        band = table_notes.SPREADS.get(plot.band, "range" if plot.band == "range" else "")
        if plot.over:
            among += f" on {span({len(cell.tasks) for cell in cells}, 'task')}"
            band = table_notes.spread_name(self.grid.request)
        if not plot.over and max(cell.n for cell in cells) < 2:
            band = ""
        if plot.of_units:
            return f"A mark for each unit and each of {among}."
        if plot.kind == "scatter":
            return f"A mark for each of {among} of each config."
        if plot.kind == "seeds" or (plot.kind == "sweep" and plot.band == "none" and not plot.over):
            return f"A mark for each of {among}, and their mean."
        centre = table_notes.centre(self.grid.request)
        centre = "Performance profile" if plot.kind == "profile" else centre
        text = f"{centre} over {among}{band and f', with the {band}'}."
        if plot.band == "each":
            text = f"A line for each of {among}."
        if 0 < plot.smooth < 1:
            text += f" Smoothed with weight {plot.smooth:g}."
        elif plot.smooth > 1:
            text += f" Smoothed over {plot.smooth:g} points."
        if plot.kind == "curve" and any(any(each["data"].get("tail", ())) for each in charts):
            text += " Faint lines are single seeds, where others have no points."
        return text

    def omissions(self) -> list[str]:
        """Sentences on what has no line or mark to speak for it, once the charts are drawn."""
        sentences = []
        if failed := sum(bool(v.seeds("failed")) and not v.seeds("counted") for v in self.variants):
            sentences.append(f"Not drawn: {count(failed, 'config')} with only failed seeds.")
        if self.reader.not_finite:
            where = count(self.reader.not_finite, "point")
            sentences.append(f"No mean is drawn where a seed is not finite: {where}.")
        return [*sentences, *dict.fromkeys(n for each in self._correlations for n in each.notes)]

    @property
    def _correlations(self) -> list[correlations.Correlation]:
        return [each.correlation for each in self.panels if each.correlation]


def drawing(
    connection: Connection,
    plot: PlotRequest,
    loaded: Sequence[Variant] | None = None,
) -> Drawing:
    """The plot of the request's studies, to print, or of variants that a page has `loaded`.

    The same runs count as in a table, and nothing is averaged that a table keeps apart.
    """
    if not (metrics := plot.metric):
        raise InputError("A plot needs a metric.")
    for_print = loaded is None
    if loaded is None:
        loaded = study_results.variants(connection, plot.studies)
        loaded = study_results.with_every_result(connection, loaded, [*metrics, plot.x or ""])
    if plot.of_units:
        loaded = _with_units(connection, loaded, plot)
    plot = replace(plot, kind=_kind(loaded, plot))
    if plot.kind == "correlation":
        return _against(connection, plot, loaded, noted=for_print)
    x, names, order = plot.x, plot.names, plot.order
    reader = CurveReader(connection, loaded, x if plot.kind == "curve" else None, plot.smooth)
    if plot.kind == "curve":
        ends = {f"last({name})": plot.name(name, "metric") for name in metrics}
        metrics, x, names, order = list(ends), None, {**names, **ends}, (*order, *ends)
    in_a_run = any(row["axis"] == x for each in loaded for row in each.results)
    wanted = filters.matching(metric=metrics, axis=x if in_a_run else None)
    x = "level" if in_a_run else x
    table = plot.to(
        TableRequest,
        rows=plot.color,
        columns=[*plot.facet, *filter(None, [x])],
        spread="bootstrap" if plot.over and plot.band != "none" else "none",
        names=names,
        order=order,
        headings="grouped",
    )
    kept = narrow(connection, loaded, wanted, plot.where, shown=[*table.rows, *table.columns])
    grid = tabulate(kept, table, ranked=False, noted=for_print)
    x = None if plot.kind == "scatter" and not in_a_run else x
    limits = _FOR_PRINT if for_print else _CURVES_ON_A_PAGE if plot.kind == "curve" else _ON_A_PAGE
    return Drawing(plot, kept, grid, panels(grid, plot, x, limits), reader)


def _against(
    connection: Connection, plot: PlotRequest, loaded: Sequence[Variant], *, noted: bool
) -> Drawing:
    """Each model's leading result of each metric, against that of the metric `x`."""
    metrics = list(dict.fromkeys([*plot.metric, str(plot.x)]))
    kept = narrow(connection, loaded, filters.matching(metric=metrics), plot.where, shown=["axis"])
    kept = [correlations.leading(each, metrics, plot.facet) for each in kept]
    # A run of some third experiment has nothing to do with it, and would only be remarked on.
    tests = {each.keys["experiment"] for each in kept if each.results}
    kept = [each for each in kept if each.keys["experiment"] in tests]
    table = plot.to(TableRequest, metric=metrics, columns=plot.facet, spread="none")
    grid = tabulate(kept, table, ranked=False, noted=noted)
    return Drawing(plot, kept, grid, correlated(grid, plot), CurveReader(connection, kept, None, 0))


def _with_units(
    connection: Connection, found: Sequence[Variant], plot: PlotRequest
) -> list[Variant]:
    """A result's value stays the stored one, as in a table. With none, it is its units' mean."""

    def place(row: Row) -> tuple[object, ...]:
        return tuple(row[key] for key in ("run_id", *OF_RESULTS))

    stored = {place(row): row["value"] for each in found for row in each.results}
    # Units are many, so those at the other points of a sweep, say, are not even loaded.
    known = {(k, spell(row[k])): row[k] for v in found for row in v.results for k in MEASURE[1:]}
    asked = filters.parse(plot.where).required.items()
    single = [(key, spell(values[0])) for key, values in asked if len(values) == 1]
    match = {pair[0]: known[pair] for pair in single if pair in known}
    rows: dict[Variant, list[Row]] = {each: [] for each in found}
    for metric in plot.metric:
        loaded = study_results.with_units(connection, found, metric, **match)
        if not any(each.results for each in loaded):
            raise InputError(f"No run has results of {metric!r} for single units.")
        for own, each in zip(rows.values(), loaded, strict=True):
            own += [row | {"value": stored.get(place(row), row["value"])} for row in each.results]
    return [replace(each, results=own) for each, own in rows.items()]


def _kind(found: Sequence[Variant], plot: PlotRequest) -> Kind:
    """The kind that was asked for or that suits the metrics, if the other options go with it."""
    curves, stored = study_curves.names(found), {r["metric"] for v in found for r in v.results}
    usual: Kind = "aggregate" if plot.over else "seeds"
    places = {r["axis"] for v in found for r in v.results}.union(*(v.keys for v in found))
    of_results = plot.x in {*stored, *curves} - places and not {*plot.metric} & {*curves} - stored
    along: Kind = "correlation" if of_results else "sweep"
    kind = plot.kind or (along if plot.x else "curve" if {*plot.metric} <= {*curves} else usual)
    for name in [*plot.metric, *([plot.x] if plot.x and kind == "correlation" else [])]:
        if name not in (curves if kind == "curve" else stored):
            if name in curves:
                raise InputError(
                    f"{name} is a curve. For one number of it, write last({name}), "
                    f"at({name}, STEP) or mean({name}, last 10%)."
                )
            known = curves if kind == "curve" else sorted({*curves, *stored})
            raise InputError(unknown("curve" if kind == "curve" else "metric", name, known))
    for option, given, needed, taken in (
        ("--x", plot.x, kind in _NEEDING_X, kind in (*_NEEDING_X, "curve")),
        ("--color", plot.color, False, kind != "correlation"),
        ("--band each", plot.band == "each", False, kind == "curve"),
        ("--over", plot.over, kind == "profile", kind in (*_OVER_TASKS, "profile")),
        ("--stat", plot.stat != ("mean",), False, kind in _OVER_TASKS),
        ("--smooth", plot.smooth, False, kind == "curve"),
        ("--pool", plot.pool, False, not plot.of_units),
        ("--normalise", plot.normalise, False, not plot.of_units and kind != "correlation"),
    ):
        if not taken if given else needed:
            verb = "does not take" if given else "needs"
            raise InputError(f"A plot of the kind {kind} {verb} {option}.")
    return kind
