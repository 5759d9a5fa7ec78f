"""Tell which format of episodes a path holds, and read it."""

from collections.abc import Sequence
from pathlib import Path

from ...basics.errors import InputError, listing
from ...basics.text import read_toml
from ...datasets.splits import OWNER
from ...settings.config import parse_settings, validate
from ..assembly.assemble import assemble
from ..episode_set import EpisodeSet
from ..roles import Found, Roles, listed
from . import hdf5, lerobot, minari, npz, tables


def read_episodes(
    source: Path, name: str | None, settings: Sequence[str], generated: bool
) -> EpisodeSet | None:
    """None if the source is not episodes. `settings` override the roles of its streams."""
    if (found := _found(source, settings)) is None:
        return None
    found.name = found.name if name is None else name
    found.synthetic = found.synthetic or generated
    found.notes[:0] = _taken(found)
    try:
        return assemble(found)
    except InputError as error:
        if any(str(error).startswith(each.where) for each in found.recordings):
            raise
        raise InputError(f"{source}: {error}") from None


def _found(source: Path, settings: Sequence[str]) -> Found | None:
    file = source / "dataset.toml" if source.is_dir() else source
    if file.suffix.lower() == ".toml" and file.exists():
        values = read_toml(file)
        if "kind" not in values:
            return None
        if values["kind"] != EpisodeSet.kind:
            raise InputError(f'{file}: kind must be "episodes", or absent for sensor tables.')
        return tables.read(file, values | parse_settings(tables.EpisodesFile, settings))
    if (source / lerobot.INFO).exists():
        chosen = validate(Roles, parse_settings(Roles, settings), "setting").observations
        found = lerobot.read(source, listed(chosen))
    elif folders := [f for f in (source / "data", source) if (f / minari.METADATA).exists()]:
        found = minari.read(folders[0])
    elif source.suffix.lower() == ".npz":
        found = npz.read(source)
    elif source.suffix.lower() in (".h5", ".hdf5"):
        found = hdf5.read(source)
    else:
        return None
    # A role that is set is replaced whole, so that a stream can be taken out of it.
    changes = parse_settings(Roles, settings)
    found.roles = validate(Roles, found.roles.model_dump() | changes, "setting")
    if "splits" in changes:
        found.split_by = OWNER
    return found


def _taken(found: Found) -> list[str]:
    """Sentences on which stream was taken for what."""
    roles = ("observations", "actions", "state", "visible", "group")
    taken = {role: listed(getattr(found.roles, role) or ()) for role in roles}
    parts = [f"{role} from {listing(names)}" for role, names in taken.items() if names]
    used = {name for names in taken.values() for name in names}
    unused = [name for each in found.recordings[:1] for name in each.streams if name not in used]
    return [
        f"Took {'; '.join(parts)}. To change that, use --set, as in --set actions=NAME.",
        *([f"Other streams: {listing(unused)}."] if unused else []),
    ]
