"""Folders of event files as runs."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....core.basics.dotted_keys import flatten
from ....core.basics.errors import InputError
from ....core.basics.text import MAX_TOML_BYTES, check_name, read_text, storable
from ....core.basics.values import MAX_SEED, config_json, shared_settings
from ....core.planning import provenance
from ....db.schema import UNKNOWN
from ....db.write.changes import Changes, StepFile
from ...tracking.configs import settings
from ..histories import add_curve, steps_of
from ..storing import Imported, Incoming, id_from
from . import events
from .events import Events

_SEED_IN_NAME = re.compile(r"(?<![a-z])seed[ _=-]?(\d{1,18})(?!\d)", re.I)
_ALIKE = (
    "runs have the settings and seed of another. Without a seed they are averaged as repeats, and "
    "with one the later replaces the earlier; if they differ, import them into separate studies"
)


def find(root: Path) -> dict[Path, list[Path]]:
    """The event files under a folder, by their own folders. Raises InputError if there are none."""
    events.check_installed()
    found: dict[Path, list[Path]] = {}
    for file in sorted([root] if root.is_file() else root.rglob(events.PATTERN)):
        if file.is_file() and file.match(events.PATTERN) and not file.name.startswith("._"):
            found.setdefault(file.parent, []).append(file)
    if not found:
        raise InputError(f"{root} has no TensorBoard event files, which are named *tfevents*.")
    return found


def read(
    root: Path, found: dict[Path, list[Path]], study: str, seed_key: str, imported: Imported
) -> Iterator[Incoming | InputError]:
    """A run for each folder, with those folders inside it that torch made for the same writer."""
    taken: set[Path] = set()
    ids, identities = set(), set()
    for folder in (folder for folder in sorted(found) if folder not in taken):
        try:
            own = events.read(found[folder], imported.notes)
            inside = {f: found[f] for f in found if f.parent == folder and f != folder}
            taken |= _absorb(own, inside)
            imported.remarks += [
                f"{file} is cut short or damaged; what comes before that was imported."
                for file in own.cut
            ]
            if not (own.scalars or own.media or own.hparams or own.texts):
                continue
            name = (
                os.path.relpath(folder, root) if root in folder.parents else folder.resolve().name
            )
            changes = _changes(own, _config(folder, own), storable(name), seed_key, imported)
        except InputError as error:
            yield InputError(f"{folder} was left out. {error}")
            continue
        assert changes.begin
        changes.begin["study"] = study
        if (run_id := id_from("tensorboard", study, found[folder][0].name, own.first)) in ids:
            imported.remarks.append(f"{folder} is a copy of another folder, and was left out.")
            continue
        config, seed = changes.begin["config"], changes.begin["seed"]
        if (identity := config_json([shared_settings(config, seed), seed])) in identities:
            imported.notes[_ALIKE] += 1
        ids.add(run_id)
        identities.add(identity)
        yield Incoming(run_id, changes)


def _absorb(own: Events, inside: dict[Path, list[Path]]) -> set[Path]:
    """Take in the folders of `add_scalars`, and that of `add_hparams` if there is only one."""
    taken, with_hparams = {}, {}
    for folder, files in inside.items():
        # What is left out of a folder that is a run of its own is counted when its turn comes.
        other = events.read(files, Counter())
        tags = [tag for tag in other.scalars if folder.name.startswith(tag.replace("/", "_") + "_")]
        if len(tags) == len(other.scalars) == 1 and other.hparams is None:
            own.scalars[f"{tags[0]}/{folder.name[len(tags[0]) + 1 :]}"] = other.scalars[tags[0]]
            taken[folder] = other
        elif other.hparams is not None and all(len(each) == 1 for each in other.scalars.values()):
            with_hparams[folder] = other
    if len(with_hparams) == 1 and own.hparams is None:
        ((folder, other),) = with_hparams.items()
        own.hparams, taken[folder] = other.hparams, other
        own.scalars |= {
            f"{t}/final" if t in own.scalars else t: v for t, v in other.scalars.items()
        }
    for other in taken.values():
        own.last, own.cut = max(own.last, other.last), own.cut + other.cut
    return set(taken)


def _config(folder: Path, own: Events) -> dict[str, Any]:
    """Lightning's hparams.yaml keeps the types and nesting that its events lose."""
    import yaml

    with suppress(InputError, yaml.YAMLError, RecursionError):
        written = yaml.safe_load(read_text(folder / "hparams.yaml", MAX_TOML_BYTES, "utf-8"))
        if isinstance(written, dict) and written:
            return settings(written)
    return settings(dict(sorted((own.hparams or {}).items())))


def _changes(
    own: Events, config: dict[str, Any], name: str, seed_key: str, imported: Imported
) -> Changes:
    seed, ignored = flatten(config).get(seed_key), [seed_key] if seed_key != "seed" else []
    in_name = _SEED_IN_NAME.search(name) if seed_key else None
    if not (type(seed) is int and 0 <= seed <= MAX_SEED):
        seed, ignored = int(in_name[1]) if in_name else None, []
    # Nothing else would tell such runs apart, and a table would average them all.
    config = config or {"folder": _SEED_IN_NAME.sub("seed*", name) if in_name else name}
    first = own.last if math.isinf(own.first) else own.first
    changes = Changes(
        begin={"owner": provenance.owner(), "config": config, "numbers": {}, "seed": seed}
        | {"ignored": ignored, "dataset": None, "synthetic": False, "at": first},
        name=check_name("folder's name", name),
        artifacts={
            check_name("tag", f"{tag}.txt"): text.encode() for tag, text in own.texts.items()
        },
        end={"status": UNKNOWN if own.cut else "succeeded", "at": own.last}
        | {"duration_s": own.last - first, "error": "Its event file is cut." if own.cut else None},
    )
    for tag, history in own.scalars.items():
        add_curve(changes, tag, history, imported.notes)
    for tag, logged in own.media.items():
        steps = steps_of([place for place, _ in logged], imported.notes)
        for step, (place, media) in zip(steps, logged, strict=True):
            changes.step_files += [
                StepFile(
                    each.kind, "", check_name("tag", tag), step, *each.encode(), place.at or 0, i
                )
                for i, each in enumerate(media)
            ]
    return changes
