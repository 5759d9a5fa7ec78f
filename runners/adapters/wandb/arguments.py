"""What `wandb.init` is told: by its arguments, else its `settings`, else W&B's variables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....core.basics.text import MAX_TOML_BYTES, read_text
from ...tracking.configs import settings

# Each argument's name in W&B's settings, and its variable.
_ELSEWHERE = {
    "project": ("project", "WANDB_PROJECT"),
    "entity": ("entity", "WANDB_ENTITY"),
    "name": ("run_name", "WANDB_NAME"),
    "notes": ("run_notes", "WANDB_NOTES"),
    "tags": ("run_tags", "WANDB_TAGS"),
    "group": ("run_group", "WANDB_RUN_GROUP"),
    "job_type": ("run_job_type", "WANDB_JOB_TYPE"),
    "mode": ("mode", "WANDB_MODE"),
    "id": ("run_id", "WANDB_RUN_ID"),
    "resume": ("resume", "WANDB_RESUME"),
    "config_paths": ("config_paths", "WANDB_CONFIG_PATHS"),
}
_DEFAULTS = "config-defaults.yaml"


def setting(given: Mapping[str, Any], name: str) -> Any:
    """One of the `settings` argument's, which is a dict or W&B's own class."""
    found = given.get("settings")
    return found.get(name) if isinstance(found, Mapping) else getattr(found, name, None)


def take_about(given: dict[str, Any]) -> dict[str, Any]:
    """Take out of the arguments what describes the run. What is said nowhere is None."""
    about = {}
    for key, (name, variable) in _ELSEWHERE.items():
        text: Any = os.environ.get(variable) or None
        if text and key in ("tags", "config_paths"):
            text = [each for each in text.split(",") if each.strip()]
        told = (given.pop(key, None), setting(given, name), text)
        about[key] = next((each for each in told if each is not None), None)
    return about


def take_config(given: dict[str, Any], files: list[str]) -> dict[str, Any]:
    """Take the config out of the arguments, and lay it over the defaults and these files."""
    config = given.pop("config", None)
    config = settings(_read_yaml(Path(config)) if isinstance(config, str) else config)
    kept, left = given.pop("config_include_keys", config), given.pop("config_exclude_keys", ())
    found: dict[str, Any] = {}
    for file in filter(os.path.exists, [_DEFAULTS, *files]):
        found |= settings(_read_yaml(Path(file)))
    return found | {key: value for key, value in config.items() if key in kept and key not in left}


def _read_yaml(file: Path) -> dict[Any, Any]:
    """In W&B's own files each setting stands under `value`."""
    import yaml

    try:
        found = yaml.safe_load(read_text(file, MAX_TOML_BYTES)) or {}
        return {
            key: each["value"] if isinstance(each, dict) and "value" in each else each
            for key, each in found.items()
            if key != "wandb_version"
        }
    except (yaml.YAMLError, AttributeError):
        raise InputError(f"{file} is not a YAML file of settings.") from None
