"""`worldlab.add_data`: store episodes from Python."""

import os
from contextlib import closing

from ...core.basics.errors import InputError
from ...core.episodes.episode_set import EpisodeSet
from ...core.episodes.importing import check_dataset_name
from ...db.engine.migrate import open_database
from ...db.files import datasets


def add_data(episodes: EpisodeSet, db: str | os.PathLike[str] | None = None) -> None:
    """Store `Episodes` under their name, as `worldlab data add` stores a file."""
    checked(episodes, "worldlab.Episodes")
    with closing(open_database(db, create=True)) as database, database.write() as connection:
        datasets.add(connection, episodes)


def checked(given: object, expected: str) -> EpisodeSet:
    """An argument that must be episodes, with a name under which they can be stored."""
    if not isinstance(given, EpisodeSet):
        raise InputError(f"Expected {expected}, but got {type(given).__name__}.")
    check_dataset_name(given.name)
    return given
