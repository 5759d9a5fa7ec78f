"""`wandb.init`, and the run that the module's other functions go to."""

import os
import re
import uuid
from typing import Any

from ....core.basics.tags import checked_tags
from ....core.basics.values import listed
from ...tracking import run as tracking
from ...tracking.start import track
from ..chosen_ids import track_as
from . import arguments
from .run import Run
from .unsupported import warn_once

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
    reinit = given.pop("reinit", arguments.setting(given, "reinit"))
    if (earlier := current()) and reinit != "create_new":
        # W&B would give the same run again whatever is asked for, and so mix two configs.
        if reinit == "return_previous" or not (given or reinit):
            return earlier
        earlier.tracked._give_way(finished=reinit in (True, "finish_previous"))

    about = arguments.take_about(given)
    about["project"] = about["project"] or "uncategorized"
    config = arguments.take_config(given, listed(about["config_paths"] or ()))
    names = tuple(listed(about["tags"] or ()))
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
