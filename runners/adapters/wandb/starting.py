"""`wandb.init`, and the run that the module's other functions go to."""

import os
import re
import uuid
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....core.basics.tags import checked_tags
from ....core.basics.text import MAX_TOML_BYTES, read_text
from ....core.basics.values import listed
from ...tracking import run as tracking
from ...tracking.configs import settings
from ...tracking.start import track
from ..chosen_ids import track_as
from .run import Run
from .unsupported import warn_once

# W&B's own variables, by the argument that each stands for.
_VARIABLES = {
    "project": "WANDB_PROJECT",
    "name": "WANDB_NAME",
    "notes": "WANDB_NOTES",
    "group": "WANDB_RUN_GROUP",
    "job_type": "WANDB_JOB_TYPE",
    "mode": "WANDB_MODE",
    "id": "WANDB_RUN_ID",
    "resume": "WANDB_RESUME",
}
_POSITIONAL = ("entity", "project")
_OF_TRACK = ("seed", "ignore", "dataset", "synthetic", "capture", "lease", "db")
# These say where W&B keeps things and who may see them, and mean nothing here.
_NEEDLESS = ("dir", "settings", "save_code", "allow_val_change", "anonymous", "force")
_FULL_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_latest: Run | None = None


def current() -> Run | None:
    """The latest run, unless it has ended."""
    return _latest if _latest and not _latest.tracked._ended else None


def init(*positional: Any, **given: Any) -> Run:
    """Begin a run. The project is its study, and its group and job type are tags.

    It also takes the keywords of `worldlab.track`, such as `seed` and `ignore`.
    """
    global _latest
    given = dict(zip(_POSITIONAL, positional, strict=False)) | given
    given = {key: value for key, value in given.items() if value is not None}
    reinit = given.pop("reinit", None)
    if (earlier := current()) and reinit != "create_new":
        # W&B would give the same run again whatever is asked for, and so mix two configs.
        if reinit == "return_previous" or not (given or reinit):
            return earlier
        earlier.finish()

    about = {key: given.pop(key, os.environ.get(name) or None) for key, name in _VARIABLES.items()}
    about |= {"entity": given.pop("entity", None), "project": about["project"] or "uncategorized"}
    config, names = _config(given), tuple(listed(given.pop("tags", ())))
    options = {key: given.pop(key) for key in _OF_TRACK if key in given}
    options |= {"name": about["name"] or None, "notes": about["notes"]}
    pairs = {key: about[key] for key in ("group", "job_type") if about[key]}
    options["tags"] = checked_tags(names) | checked_tags(pairs)
    for key in (key for key, value in given.items() if value and key not in _NEEDLESS):
        warn_once(f"wandb.init({key}=)")

    if about["mode"] == "disabled" or os.environ.get("WANDB_DISABLED", "").lower() == "true":
        tracked, resumed = tracking.Run(None, config, name=about["name"]), False
    else:
        tracked, resumed = _track(about, config, options)
    about["id"] = about["id"] or tracked.id or generate_id()
    run = Run(tracked, about, names, resumed)
    _latest = earlier if earlier and reinit == "create_new" else run
    return run


def generate_id(length: int = 8) -> str:
    """An id to give `init`, and to give again when resuming."""
    return uuid.uuid4().hex[:length]


def _config(given: dict[str, Any]) -> dict[str, Any]:
    config = given.pop("config", None)
    config = settings(_read_yaml(Path(config)) if isinstance(config, str) else config)
    kept, left = given.pop("config_include_keys", config), given.pop("config_exclude_keys", ())
    return {key: value for key, value in config.items() if key in kept and key not in left}


def _read_yaml(file: Path) -> Any:
    """In W&B's own files each setting stands under `value`."""
    import yaml

    try:
        found = yaml.safe_load(read_text(file, MAX_TOML_BYTES))
        return {
            k: v["value"] if isinstance(v, dict) and "value" in v else v for k, v in found.items()
        }
    except (yaml.YAMLError, AttributeError):
        raise InputError(f"{file} is not a YAML file of settings.") from None


def _track(
    about: dict[str, Any], config: dict[str, Any], options: dict[str, Any]
) -> tuple[tracking.Run, bool]:
    study, their_id = str(about["project"]), about["id"] and str(about["id"])
    resume = about["resume"] not in (None, False, "never")
    if not their_id:
        if resume and about["resume"] != "allow":
            warn_once("Resuming without an id", "is not supported, so this is a new run.")
        return track(study, config, **options), False
    derived = str(uuid.uuid5(uuid.NAMESPACE_OID, f"wandb {study} {their_id}"))
    run_id = their_id if _FULL_ID.fullmatch(their_id) else derived
    tracked, resumed = track_as(run_id, study, config, resume=resume, **options)
    if about["resume"] == "must" and not resumed and tracked.id:
        warn_once(f"Run {their_id}", "must be resumed, but is not here, so this is a new run.")
    return tracked, resumed
