"""What a user's script hands over, as plain Python values. Nothing is rounded on the way."""

import argparse
import dataclasses
import datetime
import enum
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .errors import InputError
from .text import check_name, check_text

MAX_INTEGER = 2**63 - 1
MAX_ARTIFACT_BYTES = 1 << 30
MAX_DEPTH = 20
MAX_CONFIG_BYTES = 1_000_000
MAX_SETTINGS = 10_000

# Stands for an object given to `worldlab.evaluate`, which no other process can import.
IN_MEMORY = "__object__"


def number(what: str, value: Any) -> float:
    """A Python, NumPy or torch scalar as the float that equals it."""
    plain = _scalar(value)
    if isinstance(plain, bool) or not isinstance(plain, int | float):
        raise InputError(f"The {what} must be one number, but got {_shown(value)}.")
    if isinstance(plain, int) and (plain.bit_length() > 1023 or float(plain) != plain):
        raise InputError(f"The {what} is an integer that a 64-bit float would round.")
    return float(plain)


def natural(what: str, value: Any) -> int:
    """A whole number that both databases hold."""
    plain = _scalar(value)
    if isinstance(plain, bool) or not isinstance(plain, int) or not 0 <= plain <= MAX_INTEGER:
        raise InputError(
            f"The {what} must be an integer from 0 to 2^63 - 1, but got {_shown(value)}."
        )
    return int(plain)


def finite(what: str, value: Any) -> float:
    """As `number`, but neither NaN nor infinite."""
    if not math.isfinite(plain := number(what, value)):
        raise InputError(f"The {what} must be finite, but got {plain}.")
    return plain


def settings(config: Any) -> dict[str, Any]:
    """A mapping, dataclass, argparse namespace or pydantic model as nested dicts and lists."""
    if config is not None and _fields(config) is None:
        raise InputError(
            "The config must be a dict, a dataclass, an argparse namespace or a pydantic model, "
            f"but got {_shown(config)}."
        )
    plain: dict[str, Any] = _Walk().plain({} if config is None else config, "", 0, listed=False)
    if len(config_json(plain).encode()) > MAX_CONFIG_BYTES:
        raise _too_large()
    return plain


def config_json(config: Any) -> str:
    """A config as JSON with sorted keys. Unlike strict JSON it may hold infinity."""
    return json.dumps(config, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def without_seed(config: Mapping[str, Any], seed: int | None) -> dict[str, Any]:
    """What a script's runs share across seeds, where its config also names the run's seed."""
    repeats = type(config.get("seed")) is int and config["seed"] == seed
    return {key: value for key, value in config.items() if not (repeats and key == "seed")}


class _Walk:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._visited = 0

    def plain(self, value: Any, name: str, depth: int, *, listed: bool) -> Any:
        self._visited += 1
        if self._visited > MAX_CONFIG_BYTES:
            raise _too_large()
        if depth > MAX_DEPTH:
            raise InputError(f"The config key {name[:60]!r} is nested more than {MAX_DEPTH} deep.")
        fields = _fields(value)
        if depth and not fields and not listed:
            self._claim(name)
        if fields is not None:
            for key in fields:
                check_name(f"config key in {name!r}" if name else "config key", key)
            return {
                key: self.plain(item, f"{name}.{key}" if depth else key, depth + 1, listed=listed)
                for key, item in fields.items()
            }
        value = _leaf(value)
        if isinstance(value, str):
            return check_text(f"value of {name!r},", str(value))
        if isinstance(value, int) and value.bit_length() > 4096:
            raise InputError(f"The config key {name!r} holds an integer of over 4,096 bits.")
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            return [self.plain(item, name, depth + 1, listed=True) for item in value]
        raise InputError(
            f"The config key {name!r} takes text, numbers, lists or tables, "
            f"but got {_shown(value)}; convert it, as with str()."
        )

    def _claim(self, name: str) -> None:
        if check_name("config key", name) in self._names:
            raise InputError(f"The config has {name!r} twice, as a dotted key and a nested one.")
        self._names.add(name)
        if len(self._names) > MAX_SETTINGS:
            raise InputError(f"The config has more than {MAX_SETTINGS:,} settings.")


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if value is None or isinstance(value, str | int | float | type):
        return None
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, argparse.Namespace) or type(value).__name__ == "SimpleNamespace":
        return vars(value)
    return value.model_dump() if hasattr(value, "model_dump") else None


def _leaf(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _leaf(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if type(value).__module__ == "torch" and type(value).__name__ in ("device", "dtype"):
        return str(value)
    if hasattr(value, "tolist") and hasattr(value, "shape") and not isinstance(value, type):
        if math.prod(value.shape) > MAX_CONFIG_BYTES:
            raise _too_large()
        return value.tolist()
    return value


def _scalar(value: Any) -> Any:
    try:
        # A masked NumPy value would give 0.
        return value.item() if hasattr(value, "item") and not hasattr(value, "mask") else value
    except (ValueError, RuntimeError, TypeError):  # it holds several
        return value


def _shown(value: Any) -> str:
    kind = type(value).__name__
    if getattr(value, "shape", ()):
        return f"a {kind} of shape {tuple(value.shape)}"
    huge = isinstance(value, int) and value.bit_length() > 200
    return "a huge integer" if huge else f"the {kind} {value!r:.60}"


def _too_large() -> InputError:
    return InputError(f"The config is over {MAX_CONFIG_BYTES:,} bytes; store it as an artifact.")
