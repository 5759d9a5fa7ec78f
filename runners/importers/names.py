"""What a run's name says, where its log holds no seed and no settings."""

import os
import re
from pathlib import Path

from ...core.basics.text import storable

_SEED = re.compile(r"(?<![a-z])seed[ _=-]?(\d{1,18})(?!\d)", re.I)


def seed_in_name(name: str) -> int | None:
    """The 3 of `gru_seed3`."""
    return int(found[1]) if (found := _SEED.search(name)) else None


def without_seed(name: str) -> str:
    """What the names of all its seeds have in common: `gru_seed*`."""
    return _SEED.sub("seed*", name)


def name_under(root: Path, place: Path) -> str:
    """A log's path from the folder that was imported.

    A bare `seed3` gets the name of its own folder too, or it would be averaged with any method's.
    """
    name = os.path.relpath(place, root) if root in place.parents else place.resolve().name
    return storable(f"{place.resolve().parent.name}/{name}" if _SEED.fullmatch(name) else name)
