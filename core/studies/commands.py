"""A study whose runs are a command of the user's own, with a setting in place of each {key}."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..basics.dotted_keys import flatten, spell
from ..basics.errors import InputError, located, unknown
from ..basics.hashing import digest
from ..basics.text import check_name
from ..settings import masks, provenance
from ..settings.config import Config, merge, nest, parse_setting, validate
from .plan import COMMAND, Command, Plan
from .snapshot import Snapshot
from .study_file import StudyFile, checked_seeds, sweep_axes, sweep_points

# Other braces are left as they are, as in JSON or in Hydra's ${key}.
_PLACEHOLDER = re.compile(r"\{(\{[\w./-]+\})\}|(?<!\$)\{([\w./-]+)\}")


@dataclass(frozen=True)
class CommandStudy:
    """It asks for a run of each plan and seed."""

    name: str
    plans: Sequence[Plan]
    seeds: Sequence[int]


def load_command_study(
    path: Path,
    values: Mapping[str, Any],
    settings: Sequence[str],
    seeds: Sequence[int] | None,
    name: str | None,
) -> CommandStudy:
    """The study in the file at `path`, which holds `values`, as submitted from this folder."""
    with located(path):
        if isinstance(values["command"], str):
            raise InputError(
                'A command runs without a shell, so give it as a list: ["python", "train.py"].'
            )
        file = validate(StudyFile, values, "study key")
        if not file.command or file.experiment or file.preset:
            raise InputError("A command needs a program to run, and takes no experiment or preset.")
        overrides = dict(parse_setting(Config, each) for each in settings)
        sweep = {k: v for k, v in sweep_axes(file.sweep).items() if k not in overrides}
        seeds = checked_seeds(next(each for each in (seeds, file.seeds, [0]) if each is not None))
        configs = []
        for point in sweep_points(sweep, seeds):
            config = file.config
            for key, value in (point | overrides).items():
                config = merge(config, nest(key, value))
            _check_settings(file.command, config, seeds)
            masks.refuse_secrets(config)
            masks.refuse_secrets({"command": arguments(file.command, config, 0)})
            configs.append(config)
        name = check_name(
            "study name", next(n for n in (name, file.name, path.stem) if n is not None)
        )
        return CommandStudy(name, _plans(file.command, configs, path), seeds)


def arguments(command: Sequence[str], config: Mapping[str, Any], seed: int) -> list[str]:
    """One run's command. A value goes in as text, and is never looked at again."""
    values = flatten(config) | {"seed": seed}
    return [_PLACEHOLDER.sub(lambda m: m[1] or spell(values[m[2]]), each) for each in command]


def _check_settings(command: Sequence[str], config: dict[str, Any], seeds: Sequence[int]) -> None:
    """A setting that the command never gets would label runs that do not differ."""
    validate(StudyFile, {"config": config})
    keys = [check_name("config key", key) for key in flatten(config)]
    used = {found[2] for each in command for found in _PLACEHOLDER.finditer(each)} - {None}
    for key, value in flatten(config).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f'Give the {value} of {key} as text, in quotes: "{value}".')
    if "seed" in keys:
        raise InputError("Give the seeds as seeds = [0, 1, 2], and not as a setting.")
    for key in sorted(used - {*keys, "seed"}):
        raise InputError(
            f"The command has {{{key}}}. {unknown('setting', key, [*keys, 'seed'])} "
            f"Write {{{{{key}}}}} for the braces themselves."
        )
    for key in [*keys, *(["seed"] if len(seeds) > 1 else [])]:
        if key not in used:
            raise InputError(f"The command has no {{{key}}}, so it would never be told its {key}.")


def _plans(command: Sequence[str], configs: Sequence[dict[str, Any]], source: Path) -> list[Plan]:
    here = Path.cwd().resolve()
    snapshot = Snapshot.of(here)
    every = (arguments(command, config, 0) for config in configs)
    for place, argument in dict.fromkeys(pair for each in every for pair in enumerate(each)):
        _check_path(argument, snapshot, here, is_program=not place)
    packed, (commit, dirty) = snapshot.packed(), provenance.commit()
    requires = Command(
        COMMAND,
        protocol=1,
        modules={},
        command=list(command),
        # Not the study file, so that adding a seed to it reuses the runs that there are.
        code=snapshot.digest(but=source.resolve()),
        snapshot=digest(packed),
        folder=here.relative_to(snapshot.root).as_posix(),
        import_paths=snapshot.import_paths(),
        submitted_from=str(here),
        git_commit=commit,
        git_dirty=dirty,
    )
    plans = (Plan(config, requires, snapshot=packed) for config in configs)
    return list({plan.config_hash: plan for plan in plans}.values())


def _check_path(argument: str, snapshot: Snapshot, here: Path, *, is_program: bool) -> None:
    """Refuse a script that the copy lacks, and a path by which later edits would get in."""
    value = argument.rpartition("=")[2]
    if os.path.isabs(value) and os.path.isfile(value) and snapshot.has(Path(value).resolve()):
        raise InputError(
            f"The command names {value}, which may be edited while runs wait. "
            f"Write {os.path.relpath(value, here)}, which is the copy."
        )
    is_script = argument.endswith((".py", ".sh")) and not re.search(r"[=\s]", argument)
    if (is_script or (is_program and "/" in argument)) and not os.path.isabs(argument):
        path = Path(os.path.normpath(here / argument))
        if not os.path.exists(path):
            raise InputError(f"The command names {argument}, which is not in {here}.")
        linked = any(path.is_relative_to(snapshot.root / name) for name in snapshot.links)
        if not (linked or snapshot.has(path)):
            raise InputError(
                f"git does not track {argument}, so the command's copy of the files would lack "
                "it; `git add` it, or name a program on PATH."
            )
