"""Write a paper's folder, or name what has gone stale in it."""

import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...dashboard.drawing import printed
from ...dashboard.drawing.export import SUFFIXES
from ...dashboard.report.contents import described
from ...dashboard.report.files import (
    MANIFEST,
    earlier_manifest,
    holds,
    manifest_text,
    store,
    written,
)
from ...db.engine.database import Database
from .entries import Made, Maker
from .numbers import number
from .paper_file import Paper

NUMBERS = "numbers.tex"

_NOUNS = {"tables": "table", "figures": "figure", "queries": "query", "numbers": "number"}


def write(database: Database, connection: Connection, paper: Paper, folder: Path) -> list[str]:
    """Gives the names of the files. If any entry cannot be made, none is written."""
    earlier = earlier_manifest(folder, "paper", paper.path.name)["files"]
    files, macros = dict[str, bytes](), ["% Written by worldlab report. Do not edit it."]
    sources: dict[str, dict[str, Any]] = {section: {} for section in _NOUNS}
    remarks: dict[str, list[str]] = {}
    for section, name, make in _entries(Maker(database, connection, paper)):
        try:
            made = make()
            found = printed.pictures(made.chart, SUFFIXES) if made.chart else {}
        except InputError as error:
            raise InputError(f"{paper.path}, [{section}.{name}]: {error}") from None
        sources[section][name] = made.source
        for remark in made.warnings:
            remarks.setdefault(remark, []).append(name)
        if section == "numbers":
            macros.append(made.texts["tex"])
            continue
        if made.chart:
            made.source["chart"] = _fingerprint(made.chart)
            made.source["sha256"] = {suffix: digest(data) for suffix, data in found.items()}
        found |= {suffix: text.encode() for suffix, text in made.texts.items()}
        files |= {f"{section}/{name}.{suffix}": data for suffix, data in found.items()}
    files[NUMBERS] = "\n".join([*macros, ""]).encode()
    every = [source for section in sources.values() for source in section.values()]
    studies = {study for source in every for study in source.get("studies", ())}
    runs = described(connection, studies, {run for s in every for run in s.get("runs", ())})
    contents = {"paper": paper.path.name, "files": sorted(files), "runs": runs}
    files[MANIFEST] = manifest_text(contents | sources).encode()
    store(folder, files, earlier)
    for remark, names in remarks.items():
        warnings.warn(f"{', '.join(names)}: {remark}", stacklevel=1)
    return list(files)


def check(database: Database, connection: Connection, paper: Paper, folder: Path) -> list[str]:
    """A sentence for each entry that is not what the database and the paper file now give."""
    before = earlier_manifest(written(folder), "paper", paper.path.name)
    lines = (folder / NUMBERS).read_bytes().splitlines() if (folder / NUMBERS).is_file() else []
    faults = []
    for section, name, make in _entries(Maker(database, connection, paper)):
        then = before.get(section, {}).get(name, {})
        try:
            made = make()
        except InputError as error:
            fault = f"can no longer be made. {error}".removesuffix(".")
        else:
            if section == "numbers":
                fault = _of_number(made, then, lines)
            else:
                fault = _of_files(made, then, folder / section, name)
        faults += [f"The {_NOUNS[section]} {name} {fault}."] if fault else []
    for section, noun in _NOUNS.items():
        gone = [name for name in before.get(section, ()) if name not in getattr(paper, section)]
        faults += [f"The {noun} {name} is no longer in {paper.path.name}." for name in gone]
    return faults


def _entries(maker: Maker) -> Iterator[tuple[str, str, Callable[[], Made]]]:
    makers: dict[str, Callable[[str, Any], Made]] = {
        "tables": maker.table,
        "figures": maker.figure,
        "queries": maker.query,
        "numbers": partial(number, maker),
    }
    for section, make in makers.items():
        for name, entry in getattr(maker.paper, section).items():
            yield section, name, partial(make, name, entry)


def _of_number(made: Made, then: dict[str, Any], lines: list[bytes]) -> str:
    if made.texts["tex"].encode() in lines:
        return ""
    now = made.source["text"]
    if then.get("text", now) != now:
        return f"is stale: it was {then['text']}, and is now {now}"
    return f"is {now}, which {NUMBERS} does not say"


def _of_files(made: Made, then: dict[str, Any], folder: Path, name: str) -> str:
    files = {suffix: folder / f"{name}.{suffix}" for suffix in made.texts or SUFFIXES}
    if missing := [file.name for file in files.values() if not file.is_file()]:
        return f"is missing: {', '.join(missing)}"
    if made.chart:
        current = then.get("chart") == _fingerprint(made.chart)
        hashes = then.get("sha256", {}) if current else {}
        stale = [
            f.name for suffix, f in files.items() if digest(f.read_bytes()) != hashes.get(suffix)
        ]
    else:
        stale = [f.name for suffix, f in files.items() if not holds(f, made.texts[suffix])]
    return f"is stale: {', '.join(stale)}" if stale else ""


def _fingerprint(chart: printed.Figure) -> str:
    """Of all that is drawn, but for the last digits, in which two machines may differ."""
    spec = chart.to_dict(validate=False)
    spec["usermeta"] = {key: each for key, each in spec["usermeta"].items() if key != "notes"}
    del spec["$schema"]
    return digest(json.loads(json.dumps(spec), parse_float=lambda text: f"{float(text):.9g}"))
