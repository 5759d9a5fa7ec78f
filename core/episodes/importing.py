"""Tell what `data add` was given, and read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..basics.errors import InputError
from ..basics.text import check_name
from ..datasets import synthetic
from ..datasets.dataset import Dataset
from ..datasets.readers import cluster_haptic
from ..datasets.readers.extraction import Extractor
from ..datasets.readers.sensor_tables import read_dataset
from ..datasets.splits import resolve
from ..settings.config import parse_settings, validate
from .episode_set import EpisodeSet
from .readers.formats import read_episodes
from .roles import Roles


def read_any(
    source: Path, name: str | None, settings: Sequence[str], generated: bool, extractor: Extractor
) -> Dataset | EpisodeSet:
    """Episodes, a sensor dataset's file or its folder, or else a release of Cluster Haptic."""
    check_dataset_name(name)
    if (episodes := read_episodes(source, name, settings, generated)) is not None:
        check_dataset_name(episodes.name)
        return episodes
    of_splits = [each for each in settings if each.startswith("splits")]
    splits = validate(Roles, parse_settings(Roles, of_splits), "setting").splits
    settings = [each for each in settings if each not in of_splits]
    file = source / "dataset.toml" if source.is_dir() else source
    if source.suffix.lower() == ".zip" or (source.is_dir() and not file.exists()):
        changes = parse_settings(cluster_haptic.Features, settings)
        dataset = cluster_haptic.read_cluster(source, name, changes, extractor)
    elif settings:
        raise InputError(
            f"--set is for episodes and Cluster Haptic; {file} holds its own settings."
        )
    else:
        dataset = read_dataset(file, name, extractor)
    check_dataset_name(dataset.name)
    dataset = dataset.with_splits(resolve(splits, dataset.group_of, "entity") or dataset.splits)
    return replace(dataset, synthetic=dataset.synthetic or generated)


def check_dataset_name(name: str | None) -> None:
    """Refuse a name that cannot be stored, or that the built-in dataset has."""
    if name is not None and check_name("dataset name", name) == synthetic.NAME:
        raise InputError(f"{synthetic.NAME} is built in; choose another name with --name.")
