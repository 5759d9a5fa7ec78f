"""Find the files of an MLflow run."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ....core.basics.errors import InputError
from ....core.basics.text import check_name
from ....db.write.changes import Content
from ...tracking.sources import readable


def places(uri: str | None, beside: Path | None) -> list[Path] | None:
    """Where a run's folder may be: as recorded, or beside a store that has since been moved.

    None if it is on no disk, as in a bucket.
    """
    parts = urlsplit(uri or "")
    path = Path(unquote(parts.path))
    if parts.scheme == "mlflow-artifacts" and beside:
        return [beside / "mlartifacts" / path.relative_to(path.anchor)]
    if parts.scheme not in ("", "file"):
        return None
    moved = [beside / path, beside.joinpath("mlruns", *path.parts[-3:])] if beside else []
    return [path, *moved] if uri else []


def files_in(folders: Iterable[Path] | None, notes: Counter[str]) -> dict[str, Content]:
    """The files in the first of these folders that there is, by their paths within it."""
    if folders is None:
        notes["runs keep any artifacts where they cannot be read from here"] += 1
    found: dict[str, Content] = {}
    folder = next(filter(os.path.isdir, folders or ()), None)
    for file in sorted(folder.rglob("*")) if folder else ():
        try:
            if folder and not file.is_dir():
                name = check_name("artifact's name", file.relative_to(folder).as_posix())
                found[name] = readable(file)
        except InputError:
            notes["artifacts were left out: unreadable, or with too long a name"] += 1
    return found
