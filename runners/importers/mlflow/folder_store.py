"""Read an `mlruns` folder: EXPERIMENT/RUN/ holds meta.yaml, and a file for each value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....core.basics.text import read_text
from . import artifacts
from .records import Point, TheirRun

_STATES = {1: "RUNNING", 2: "SCHEDULED", 3: "FINISHED", 4: "FAILED", 5: "KILLED"}
_MAX_FILE_BYTES = 1 << 30


def read(root: Path) -> Iterator[TheirRun | InputError]:
    """Each run, the oldest first, or the reason why it cannot be read."""
    found = []
    for experiment in sorted([*root.glob("*/meta.yaml"), *root.glob(".trash/*/meta.yaml")]):
        for file in sorted(experiment.parent.glob("*/meta.yaml")):
            try:
                found.append((_meta(file, "status"), _meta(experiment, "name"), file.parent))
            except InputError as error:
                yield error
    for run, experiment_meta, folder in sorted(found, key=lambda f: f[0].get("start_time") or 0):
        try:
            yield _run(folder, run, experiment_meta)
        except InputError as error:
            yield error


def _run(folder: Path, run: dict[str, Any], experiment: dict[str, Any]) -> TheirRun:
    stages = (run.get("lifecycle_stage"), experiment.get("lifecycle_stage"))
    elsewhere = artifacts.places(
        run.get("artifact_uri") or str(folder / "artifacts"), folder.resolve().parents[2]
    )
    return TheirRun(
        id=folder.name,
        experiment=str(experiment["name"]),
        deleted="deleted" in stages or folder.parents[1].name == ".trash",
        status=_STATES.get(run["status"], str(run["status"])),
        user=run.get("user_id"),
        start_ms=run.get("start_time"),
        end_ms=run.get("end_time"),
        params=_texts(folder / "params"),
        tags=_texts(folder / "tags"),
        points=[
            _point(folder / "metrics", metric, number, line)
            for metric, text in _texts(folder / "metrics").items()
            for number, line in enumerate(text.splitlines(), 1)
            if line.strip()
        ],
        folders=elsewhere and [folder / "artifacts", *elsewhere],
    )


def _meta(file: Path, needed: str) -> dict[str, Any]:
    import yaml

    try:
        fields = yaml.safe_load(read_text(file, _MAX_FILE_BYTES, "utf-8"))
    except yaml.YAMLError:
        fields = None
    if not isinstance(fields, dict) or needed not in fields:
        raise InputError(f"{file} is not as MLflow writes it: it gives no {needed}.")
    return fields


def _texts(folder: Path) -> dict[str, str]:
    """Each file's text by its path. git keeps no empty folder, so the folder may be absent."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {
        file.relative_to(folder).as_posix(): read_text(file, _MAX_FILE_BYTES, "utf-8")
        for file in files
        if file.name not in (".DS_Store", ".gitkeep") and not file.name.startswith("._")
    }


def _point(folder: Path, metric: str, number: int, line: str) -> Point:
    """A line is TIME VALUE, then STEP, then from MLflow 3 perhaps a dataset's name and digest."""
    try:
        time_ms, value, *rest = line.strip().split(" ")
        step = int(rest[0]) if rest else 0
        return Point(metric, int(time_ms), step, float(value), " ".join(rest[1:-1]))
    except ValueError:
        raise InputError(
            f"{folder / metric}, line {number}: expected a time, a value and a step, "
            f"but found {line[:60]!r}."
        ) from None
