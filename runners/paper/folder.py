"""Write a paper's folder, or name what has gone stale in it. The manifest marks it as ours."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection

from ...core.basics.errors import InputError, located, writing
from ...core.basics.hashing import digest
from ...core.settings import masks
from ...dashboard.drawing.export import SUFFIXES
from ...db.read import lookup

MANIFEST, NUMBERS = "manifest.json", "numbers.tex"
NOUNS = {"tables": "table", "figures": "figure", "queries": "query", "numbers": "number"}

_OF_RUNS = (
    *("seed", "experiment", "config_hash", "config", "dataset", "synthetic"),
    *("dataset_fingerprint", "upstream_run_id", "git_commit", "git_dirty", "versions"),
)


@dataclass(frozen=True)
class Made:
    """One entry. `source` goes in the manifest, and `warnings` to whoever writes the paper."""

    source: dict[str, Any]
    texts: dict[str, str] = field(default_factory=dict)
    """By suffix."""
    pictures: Callable[[], dict[str, bytes]] | None = None
    """A figure is not drawn to check it: its `source` has a fingerprint of its `chart`."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Paper:
    """What a folder is to hold. `kind` and `name` say in the manifest whose folder it is."""

    kind: Literal["paper", "study"]
    name: str
    entries: dict[str, dict[str, Callable[[], Made]]]
    """By section and name."""
    more_files: Callable[[], dict[str, bytes]] = dict
    """Those that are neither traced nor checked."""


def write(connection: Connection, paper: Paper, folder: Path) -> list[str]:
    """Gives the names of the files. If any entry cannot be made, none is written."""
    earlier = _manifest(folder, paper)["files"]
    files, macros = dict[str, bytes](), ["% Written by worldlab report. Do not edit it."]
    sources: dict[str, dict[str, Any]] = {section: {} for section in paper.entries}
    remarks: dict[str, list[str]] = {}
    for section, entries in paper.entries.items():
        for name, make in entries.items():
            with located(f"{paper.name}, [{section}.{name}]"):
                made = make()
                found = made.pictures() if made.pictures else {}
            hashes = {suffix: digest(data) for suffix, data in found.items()}
            sources[section][name] = made.source | ({"sha256": hashes} if hashes else {})
            for remark in made.warnings:
                remarks.setdefault(remark, []).append(name)
            if section == "numbers":
                macros.append(made.texts["tex"])
            else:
                found |= {suffix: text.encode() for suffix, text in made.texts.items()}
                files |= {f"{section}/{name}.{suffix}": data for suffix, data in found.items()}
    if "numbers" in paper.entries:
        files[NUMBERS] = "\n".join([*macros, ""]).encode()
    files |= paper.more_files()
    runs = _runs(connection, [each for section in sources.values() for each in section.values()])
    contents = {"format": 1, paper.kind: paper.name, "files": sorted(files), "runs": runs} | sources
    manifest = json.dumps(contents, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    # The manifest goes first, so that a folder left half written is still known as ours.
    files = {MANIFEST: manifest.encode()} | files
    with writing(folder):
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        for name in set(map(str, earlier)) - set(files):
            if str(Path(name).parent) in NOUNS:
                (folder / name).unlink(missing_ok=True)
    for remark, names in remarks.items():
        warnings.warn(f"{', '.join(names)}: {remark}", stacklevel=1)
    return list(files)


def check(paper: Paper, folder: Path) -> list[str]:
    """A sentence for each entry that is not what the database and the paper now give."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no report; write one without --check first.")
    before, faults = _manifest(folder, paper), []
    for section, entries in paper.entries.items():
        for name, make in entries.items():
            then = before.get(section, {}).get(name, {})
            try:
                made = make()
            except InputError as error:
                fault = f"can no longer be made. {error}".removesuffix(".")
            else:
                if section == "numbers":
                    fault = _of_number(made, then, folder / NUMBERS)
                else:
                    fault = _of_files(made, then, folder / section, name)
            faults += [f"The {NOUNS[section]} {name} {fault}."] if fault else []
    for section, entries in paper.entries.items():
        gone = [name for name in before.get(section, ()) if name not in entries]
        faults += [f"The {NOUNS[section]} {name} is no longer in {paper.name}." for name in gone]
    return faults


def _manifest(folder: Path, paper: Paper) -> dict[str, Any]:
    """The manifest there, if it is of this study or paper. Any other folder is left alone."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {"files": []}
    try:
        before: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        before["files"], theirs = list(before["files"]), before.get("paper") or before["study"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} exists and is not a report; choose another with --out."
        ) from None
    if before.get(paper.kind) != paper.name:
        raise InputError(f"{folder} is the report of {theirs!r}; choose another with --out.")
    return before


def _runs(connection: Connection, sources: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The config, data and code of the runs behind some entries, and of any upstream of one."""
    wanted = {run for source in sources for run in source.get("runs", ())}
    studies = {study for source in sources for study in source.get("studies", ())}
    ids = [run for study in studies for run in lookup.of_study(connection, study)]
    used = [run for run in lookup.list_runs(connection, ids) if run["run_id"] in wanted]
    upstream = {run["upstream_run_id"] for run in used} - {None}
    used += lookup.list_runs(connection, lookup.ids_of(connection, upstream))
    # An earlier release may have stored them, secrets and all.
    return {run["run_id"]: {key: masks.settings(run[key]) for key in _OF_RUNS} for run in used}


def _of_number(made: Made, then: dict[str, Any], file: Path) -> str:
    if made.texts["tex"].encode() in _lines(file):
        return ""
    now = made.source["text"]
    if then.get("text", now) != now:
        return f"is stale: it was {then['text']}, and is now {now}"
    return f"is {now}, which {NUMBERS} does not say"


def _of_files(made: Made, then: dict[str, Any], folder: Path, name: str) -> str:
    files = {suffix: folder / f"{name}.{suffix}" for suffix in made.texts or SUFFIXES}
    if missing := [file.name for file in files.values() if not file.is_file()]:
        return f"is missing: {', '.join(missing)}"
    if made.pictures:
        hashes = then.get("sha256", {}) if then.get("chart") == made.source["chart"] else {}
        same = {key for key, file in files.items() if digest(file.read_bytes()) == hashes.get(key)}
    else:
        same = {
            k for k, file in files.items() if _lines(file) == made.texts[k].encode().splitlines()
        }
    stale = [file.name for suffix, file in files.items() if suffix not in same]
    return f"is stale: {', '.join(stale)}" if stale else ""


def _lines(file: Path) -> list[bytes]:
    """Without their ends, which Git may change, and which change no number."""
    return file.read_bytes().splitlines() if file.is_file() else []
