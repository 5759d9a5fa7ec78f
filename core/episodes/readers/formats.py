"""Tell which format of episodes a path holds, and read it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ...basics.errors import InputError, listing
from ...basics.text import read_toml
from ...datasets.splits import OWNER
from ...settings.config import parse_settings
from ..assembly.assemble import assemble
from ..episode_set import EpisodeSet
from ..frames import FrameFile
from ..roles import Found, listed
from . import dreamer, flat, hdf5, lance, lerobot, minari, npz, robomimic, tables
from .selection import Selection, unskipped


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
    if (reader := _reader(source)) is None:
        return None
    found = reader(selection := Selection(settings))
    if selection.given.episode_steps and not selection.cuts_rows:
        raise InputError(f"{source} lists its own episodes; episode_steps is for flat rows.")
    found.notes += selection.remarks()
    if (step_s := selection.given.step_s) and all(each.times is None for each in found.recordings):
        if not math.isclose(own := found.roles.step_s or step_s, step_s, rel_tol=1e-3):
            raise InputError(
                f"{source}: its steps are {own:g} s apart, so step_s cannot be {step_s:g}; for a "
                "model that skips steps, set the test's frame_skip."
            )
        found.notes.append(unskipped(step_s))
    found.roles = selection.over(found.roles)
    for each in found.recordings:
        each.streams = {k: v for k, v in each.streams.items() if not selection.skipped(k)}
    if "splits" in selection.changes:
        found.split_by = OWNER
    return found


def _reader(source: Path) -> Callable[[Selection], Found] | None:
    if (source / lerobot.INFO).exists():
        return partial(lerobot.read, source)
    if folders := [f for f in (source / "data", source) if (f / minari.METADATA).exists()]:
        return partial(minari.read, folders[0])
    if source.is_dir():
        if lance_tables := lance.tables_in(source):
            return partial(lance.read, lance_tables)
        files = dreamer.files_in(source)
        return partial(dreamer.read, source.resolve().name, files) if files else None
    by_suffix = {".npz": _from_npz, ".h5": _from_hdf5, ".hdf5": _from_hdf5}
    reader = by_suffix.get(source.suffix.lower())
    return partial(reader, source) if reader else None


def _from_npz(path: Path, selection: Selection) -> Found:
    arrays = npz.arrays_in(file := FrameFile.at(path), path)
    if dreamer.holds(arrays):
        return dreamer.read(path.stem, {"train": [path]}, selection)
    return npz.read(path, file, arrays, selection)


def _from_hdf5(path: Path, selection: Selection) -> Found:
    with hdf5.opened(path) as (file, root):
        if robomimic.holds(root):
            return robomimic.read(path, file, root, selection)
        if "episode_0" in root:
            raise InputError(f"{path} looks like Minari's; give the dataset's folder.")
        return flat.read(path, hdf5.arrays_in(file, root), selection)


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
