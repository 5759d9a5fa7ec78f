"""Write a report's folder, or check one against the database."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from pathlib import Path

from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.summary import Sample
from ...core.analysis.tables.grid import Grid, heading
from ...core.basics.formats import to_html
from ..drawing.export import pictures
from ..drawing.marks.seeds import seed_frame, seed_marks
from . import declared
from .contents import CARD, Sheet, manifest, reviewed, sheets, table_files
from .files import MANIFEST, earlier_manifest, holds, store, written

_STYLE = """body{font:15px/1.45 system-ui,sans-serif;margin:2em auto;max-width:70em;padding:0 1em}
table{border-collapse:collapse;border-block:2px solid}th{border-bottom:1px solid;text-align:left}
td,th{padding:.2em .7em;vertical-align:top}div{overflow-x:auto}
p{color:#555;font-size:.88em;margin:.3em 0}
h2{margin-top:2em;font-size:1.15em}svg{margin-top:1em;max-width:100%;height:auto}"""


def write(connection: Connection, study: str, folder: Path) -> list[str]:
    """Replace any earlier report there, and give the names of the files written."""
    earlier = _earlier(folder, study)
    reviews = reviewed(connection, study)
    found, figures = sheets(connection, study, reviews), declared.figures(connection, reviews)
    files = {name: text.encode() for name, text in table_files(found).items()}
    for sheet in found:
        if sheet.grid:
            files |= {
                f"figures/{sheet.name}.{kind}": data
                for kind, data in _figure(sheet.title, sheet.grid).items()
            }
    files |= {f"figures/{f.name}.{kind}": data for f in figures for kind, data in f.files.items()}
    files["index.html"] = _page(study, found, figures, files).encode()
    files[MANIFEST] = manifest(connection, study, found, list(files)).encode()
    store(folder, files, earlier)
    return list(files)


def check(connection: Connection, study: str, folder: Path) -> list[str]:
    """A sentence for each table that is not what the database now gives."""
    earlier = _earlier(written(folder), study)
    wanted = table_files(sheets(connection, study, reviewed(connection, study)))
    gone = [name for name in earlier if name.startswith("tables/") and name not in wanted]
    faults = [f"{name} is no longer part of the study." for name in gone]
    for name, text in wanted.items():
        if not (folder / name).is_file():
            faults.append(f"{name} is missing.")
        elif not holds(folder / name, text):
            faults.append(f"{name} no longer matches the database.")
    return faults


def _earlier(folder: Path, study: str) -> list[str]:
    return list(earlier_manifest(folder, "study", study)["files"])


def _figure(axis: str, grid: Grid) -> dict[str, bytes]:
    rows, columns = grid.heads(0), grid.heads(1)
    found, names = list[Sample](), []
    for at, across in sorted(grid.cells, key=lambda place: place[::-1]):
        found += grid.cells[at, across].samples
        column = heading(columns[across]) if len(columns) > 1 else ""
        names.append(" · ".join(filter(None, [column, *rows[at].values()])))
    frame = seed_frame(found, names)
    data = labels.data_of([sample.variant for sample in found])
    chart = seed_marks(frame, list(frame["method"].unique()), axis, data)
    return pictures(chart, 460, labels.not_drawn(frame["value"]))


def _page(
    study: str, found: list[Sheet], figures: list[declared.Figure], files: Mapping[str, bytes]
) -> str:
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(study)}</title>']
    parts += [f"<style>{_STYLE}</style><h1>{escape(study)}</h1>"]
    for sheet in sorted(found, key=lambda sheet: (sheet.name != CARD, sheet.name != "claims")):
        table = to_html([[(name, 1) for name in sheet.columns]], sheet.rows)
        parts.append(f"<h2>{escape(sheet.title)}</h2><div>{table}</div>")
        parts += [f"<p>{escape(note)}</p>" for note in sheet.notes]
        parts.append(files.get(f"figures/{sheet.name}.svg", b"").decode())
    for figure in figures:
        parts += [f"<h2>{escape(figure.title)}</h2><p>{escape(figure.about)}</p>"]
        if film := figure.files.get("gif"):
            parts.append(f'<img alt="" src="data:image/gif;base64,{b64encode(film).decode()}">')
        parts.append(figure.files.get("svg", b"").decode())
    return "\n".join([*parts, "</html>\n"])
