"""CleanRL logs its arguments as text: a Markdown table with each value as Python prints it."""

import ast
import re
from contextlib import suppress
from typing import Any

from ....core.basics.text import storable
from ..names import seed_in_name, without_seed

_HEADER = "|param|value|\n|-|-|\n"
_ROW = re.compile(r"^\|([^|\n]+)\|(.*?)\|$", re.M | re.S)
_LITERAL = re.compile(r"True|False|None|-?\d[\d.e+-]*|[\[({].*", re.S)
# These only say what is recorded, and where. `exp_name` is not one: it alone names the algorithm.
_ASIDE = re.compile(r"track|capture_video|save_model|upload_model|hf_entity|wandb_\w+")


def settings_in(text: str) -> dict[str, Any]:
    """Empty unless the text is such a table."""
    rows = _ROW.findall(storable(text[len(_HEADER) :])) if text.startswith(_HEADER) else []
    return {key: _value(value) for key, value in rows}


def aside(config: dict[str, Any]) -> list[str]:
    """The settings that tell no configs apart."""
    return [key for key in config if _ASIDE.fullmatch(key)]


def with_shared_name(config: dict[str, Any]) -> dict[str, Any]:
    """An `exp_name` such as `ppo_seed3` would make a config of each seed."""
    name, seed = str(config.get("exp_name")), config.get("seed")
    is_repeated = seed is not None and seed_in_name(name) == seed
    return config | {"exp_name": without_seed(name)} if is_repeated else config


def _value(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text) if _LITERAL.fullmatch(text) else text
    return text
