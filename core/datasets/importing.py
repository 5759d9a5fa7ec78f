"""Tell what `data add` was given, and read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..basics.errors import InputError
from ..basics.text import check_name
from ..contract.config import merge, nest, parse_setting
from . import synthetic
from .dataset import Dataset
from .readers import cluster_haptic
from .readers.extraction import Extractor
from .readers.sensor_tables import read_dataset


def read_any(
    source: Path, name: str | None, settings: Sequence[str], generated: bool, extractor: Extractor
) -> Dataset:
    """A dataset file, a folder that has one, or else a folder or zip of Cluster Haptic."""
    _check(name)
    file = source / "dataset.toml" if source.is_dir() else source
    if source.suffix.lower() == ".zip" or (source.is_dir() and not file.exists()):
        changes: dict[str, Any] = {}
        for setting in settings:
            changes = merge(changes, nest(*parse_setting(cluster_haptic.Features, setting)))
        dataset = cluster_haptic.read_cluster(source, name, changes, extractor)
    elif settings:
        raise InputError(f"--set is for Cluster Haptic; {file} holds its own settings.")
    else:
        dataset = read_dataset(file, name, extractor)
    _check(dataset.name)
    return replace(dataset, synthetic=dataset.synthetic or generated)


def _check(name: str | None) -> None:
    if name is not None and check_name("dataset name", name) == synthetic.NAME:
        raise InputError(f"{synthetic.NAME} is built in; choose another name with --name.")
