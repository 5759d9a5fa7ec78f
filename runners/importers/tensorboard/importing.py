"""Folders of event files as runs."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....core.basics.dotted_keys import flatten
from ....core.basics.errors import InputError
from ....core.basics.extras import require
from ....core.basics.text import MAX_TOML_BYTES, check_name, read_text
from ....core.basics.values import MAX_SEED
from ....core.settings import provenance
from ....db.schema import UNKNOWN
from ....db.write.changes import Changes, StepFile
from ...tracking.configs import settings
from ..endings import Furthest
from ..histories import add_curve, steps_of
from ..names import name_under, seed_in_name, without_seed
from ..storing import Imported, Incoming, id_from, source_of
from . import cleanrl, events, trainings
from .events import Events


def find(root: Path) -> dict[Path, list[Path]]:
    """The event files under a folder, by their own folders. Raises InputError if there are none."""
    require("tensorboard", "Reading event files")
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
    """A run for each training. The files are read twice, so as to hold one folder at a time."""
    first_reading = _runs(root, found, study, seed_key, Imported())
    furthest = Furthest(run.changes for run in first_reading if isinstance(run, Incoming))
    for run in _runs(root, found, study, seed_key, imported):
        if isinstance(run, Incoming):
            furthest.doubt_if_short(run.changes, imported.notes)
        yield run


def _runs(
    root: Path, found: dict[Path, list[Path]], study: str, seed_key: str, imported: Imported
) -> Iterator[Incoming | InputError]:
    def id_of(own: Events) -> str:
        return id_from("tensorboard", study, min(own.files).name, own.first)

    left, ids = {folder: list(files) for folder, files in found.items()}, set()
    for folder in sorted(found):
        name = name_under(root, folder)
        try:
            every = _trainings(folder, left, imported)
            for number, own in enumerate(every, 1):
                part = f"training {number}" if number > 1 else None
                # Lightning writes hparams.yaml once, so it is about the folder's first training.
                is_described = len(every) == 1 or (number == 1 and own.hparams)
                logged = dict(sorted((own.hparams or {}).items()))
                config = (is_described and _written_config(folder)) or settings(logged)
                own_name = f"{name} ({number})" if part else name
                changes = _changes(own, config, own_name, seed_key, imported)
                assert changes.begin
                changes.begin |= {"study": study, "source": source_of(folder, part)}
                if (run_id := id_of(own)) in ids:
                    copy = f"{folder}, {part}," if part else folder
                    imported.remarks.append(f"{copy} is a copy of another, and was left out.")
                    continue
                ids.add(run_id)
                yield Incoming(run_id, changes, parts=[id_of(each) for each in own.parts])
        except InputError as error:
            yield InputError(f"{folder} was left out. {error}")


def _trainings(folder: Path, left: dict[Path, list[Path]], imported: Imported) -> list[Events]:
    """A folder's trainings. The files that torch made inside it for them are taken from `left`."""
    files = [events.read(file, imported.notes) for file in left[folder]]
    if not files:
        return []
    files.sort(key=lambda each: each.opened or math.inf)
    inside: list[list[Events]] = [[] for _ in files]
    for path in (p for f in left if f.parent == folder and f != folder for p in left[f]):
        # What is left out of a folder that is a run of its own is counted when its turn comes.
        other = events.read(path, Counter())
        writer = sum(0 < each.opened <= other.opened for each in files) - 1
        inside[max(writer, 0)].append(other)
    for own, others in zip(files, inside, strict=True):
        _absorb(own, others)
        for part in own.parts:
            left[part.files[0].parent].remove(part.files[0])
        imported.remarks += [
            f"{each.files[0]} is cut short or damaged; what comes before that was imported."
            for each in [own, *own.parts]
            if each.cut
        ]
        own.cut = any(each.cut for each in [own, *own.parts])
    found = trainings.split(files, imported.notes)
    return [own for own in found if own.scalars or own.media or own.hparams or own.texts]


def _absorb(own: Events, inside: list[Events]) -> None:
    """Take in the files of `add_scalars`, and that of `add_hparams` if there is only one."""
    with_hparams = []
    for other in inside:
        folder = other.files[0].parent.name
        tags = [tag for tag in other.scalars if folder.startswith(tag.replace("/", "_") + "_")]
        if len(tags) == len(other.scalars) == 1 and other.hparams is None:
            name = f"{tags[0]}/{folder[len(tags[0]) + 1 :]}"
            own.scalars.setdefault(name, []).extend(other.scalars[tags[0]])
            own.parts.append(other)
        elif other.hparams is not None and all(len(each) == 1 for each in other.scalars.values()):
            with_hparams.append(other)
    if len(with_hparams) == 1 and own.hparams is None:
        (other,) = with_hparams
        own.hparams = other.hparams
        own.parts.append(other)
        own.scalars |= {
            f"{t}/final" if t in own.scalars else t: v for t, v in other.scalars.items()
        }
    own.last = max(each.last for each in [own, *own.parts])


def _written_config(folder: Path) -> dict[str, Any]:
    """Lightning's hparams.yaml keeps the types and nesting that its events lose."""
    import yaml

    with suppress(InputError, yaml.YAMLError, RecursionError):
        written = yaml.safe_load(read_text(folder / "hparams.yaml", MAX_TOML_BYTES, "utf-8"))
        if isinstance(written, dict):
            return settings(written)
    return {}


def _changes(
    own: Events, config: dict[str, Any], name: str, seed_key: str, imported: Imported
) -> Changes:
    seed, ignored = flatten(config).get(seed_key), [seed_key] if seed_key != "seed" else []
    in_name = seed_in_name(name) if seed_key else None
    if not (type(seed) is int and 0 <= seed <= MAX_SEED):
        seed, ignored = in_name, []
    if any(map(cleanrl.settings_in, own.texts.values())):
        config, ignored = cleanrl.with_shared_name(config), ignored + cleanrl.aside(config)
    # Nothing else would tell such runs apart, and a table would average them all.
    config = config or {"folder": name if in_name is None else without_seed(name)}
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
