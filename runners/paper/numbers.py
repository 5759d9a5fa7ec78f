"""The numbers in a paper's sentences, as LaTeX macros."""

import math
from collections.abc import Sequence
from typing import Any

from ...core.analysis import fairness, labels
from ...core.analysis.tables import notes as table_notes
from ...core.analysis.tables.grid import Layout
from ...core.analysis.variants import Variant, caveats
from ...core.basics import formats
from ...core.basics.errors import InputError, listing
from ...core.basics.values import listed
from ...dashboard.report.contents import source_of
from ...db import questions
from .entries import Made, Maker
from .paper_file import Number, OfResults


def number(maker: Maker, name: str, entry: Number) -> Made:
    """Its `tex` is one line that defines the macro."""
    find = _from_sql if entry.sql is not None else _from_comparison if entry.compare else _from_cell
    text, source, warnings = find(maker, entry)
    # A box keeps a value and its spread on one line, and works in mathematics too.
    line = rf"\newcommand{{\{name}}}{{\mbox{{{formats.latex_text(text)}}}}}"
    return Made(source | {"text": text}, {"tex": line}, warnings=warnings)


def _from_cell(maker: Maker, entry: Number) -> tuple[str, dict[str, Any], list[str]]:
    _refuse(entry, {"by", "params"}, "a table's cell")
    style = maker.style(percent=entry.percent, decimals=entry.decimals, spread_as=entry.spread_as)
    layout = Layout(
        spread=entry.spread,
        digits=entry.digits,
        better=entry.better,
        style=style,
        **maker.summarised(entry),
    )
    grid = maker.grid(entry, layout)
    if len(grid.cells) > 1:
        raise InputError(
            f"That is {len(grid.cells)} numbers; narrow it to one of {grid.choices()}."
        )
    ((place, cell),) = grid.cells.items()
    notes = [note for note in grid.notes[1:] if not isinstance(note, labels.Aside)]
    if not math.isfinite(cell.value) and entry.show != "n":
        raise InputError(" ".join([f"There is no value ({labels.counts(cell)}).", *notes]))
    value, after = grid.estimate(place)
    texts = {"value": value, "full": f"{value} {after}".strip(), "n": str(cell.n)}
    sizes = dict(zip(("low", "high"), cell.interval or (), strict=False))
    sizes |= {} if cell.spread is None else {"spread": cell.spread}
    texts |= {key: style.number(size, cell.rows[0], entry.digits) for key, size in sizes.items()}
    source = source_of(grid, maker.studies(entry)) | {"notes": grid.notes}
    used = [sample.variant for sample in cell.samples]
    return _chosen(texts, entry), source, _warnings(used, table_notes.on_tasks(grid))


def _from_comparison(maker: Maker, entry: Number) -> tuple[str, dict[str, Any], list[str]]:
    _refuse(entry, {"params", "spread", "spread_as"}, "a comparison")
    studies, names = maker.studies(entry), entry.compare or ("", "")
    layout = Layout(better=entry.better, **maker.summarised(entry))
    asked = (studies, listed(entry.metric), entry.where, entry.by, layout)
    sides = questions.sides(maker.connection, names, *asked)
    found = sides.compared()
    if len(found.differences) > 1:
        parts = ((row.config, row.method, labels.measure(vars(row))) for row in found.differences)
        choices = listing(f"[{' '.join(filter(None, each))}]" for each in parts)
        raise InputError(
            f"That is {len(found.differences)} numbers; narrow it to one of {choices}."
        )
    (row,) = found.differences
    sizes = {"value": row.difference, "low": row.low, "high": row.high}
    sizes |= {"p": row.p, "p-better": row.p_better}
    texts = {k: _text(v, entry) for k, v in sizes.items() if v is not None and math.isfinite(v)}
    if {"value", "low", "high"} <= texts.keys():
        texts["full"] = "{value} [{low}, {high}]".format(**texts)
    used = [each for side in sides.variants.values() for each in side if each.results]
    runs = {row["run_id"] for each in used for row in each.results}
    source = {"compare": names, "studies": studies, "runs": sorted(runs), "notes": found.notes}
    source["fairness"] = [found.fairness.heading, *found.fairness.sentences]
    warnings = _warnings(used, found.fairness.differences)
    return _chosen(texts | {"n": str(row.n)}, entry), source, warnings


def _from_sql(maker: Maker, entry: Number) -> tuple[str, dict[str, Any], list[str]]:
    others = {"compare", "by", "show", "spread", "spread_as", "better"}
    _refuse(entry, others | set(OfResults.model_fields), "a query")
    answer = maker.answer(entry.sql or "", entry.params)
    if (len(answer.rows), len(answer.columns)) != (1, 1):
        raise InputError(
            f"Expected one value, but got {len(answer.rows):,} × {len(answer.columns)} of them."
        )
    value = answer.rows[0][0]
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"The query gave {'NULL' if value is None else value}.")
    plain = entry.decimals is None and not entry.percent
    if isinstance(value, float) or (isinstance(value, int) and not plain):
        text = _text(value, entry)
    else:
        text = maker.style().name(value) if isinstance(value, str) else formats.cell(value)
    return text, {"query": entry.sql, "params": entry.params}, []


def _warnings(used: Sequence[Variant], more: Sequence[str]) -> list[str]:
    """What a table would say beside this number, and a macro cannot."""
    rows = [row for each in used for row in each.results]
    notes = [*labels.origins(rows), *fairness.oracles(rows), *more]
    notes += [sentence for each in used for sentence in caveats([each])]
    return [note for note in dict.fromkeys(notes) if not isinstance(note, labels.Aside)]


def _text(value: float, entry: Number) -> str:
    return formats.fixed(value * (100 if entry.percent else 1), entry.decimals, entry.digits)


def _chosen(texts: dict[str, str], entry: Number) -> str:
    if entry.show not in texts:
        raise InputError(f"It has no {entry.show} to show, only {listing(texts)}.")
    return texts[entry.show]


def _refuse(entry: Number, keys: set[str], kind: str) -> None:
    """A key that would have no effect is a mistake."""
    if given := sorted(keys & entry.model_fields_set):
        raise InputError(f"The key {given[0]!r} does not go with a number from {kind}.")
