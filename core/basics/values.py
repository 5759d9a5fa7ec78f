"""The numbers that a user's script hands over, as plain Python values, and their limits."""

import json
import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from .dotted_keys import flatten, without
from .errors import InputError

MAX_INTEGER = 2**63 - 1
MAX_SEED = 2**64 - 1
MAX_ARTIFACT_BYTES = 1 << 30
MAX_DEPTH = 20

# Stands for an object given to `worldlab.evaluate`, which no other process can import.
IN_MEMORY = "__object__"


def number(what: str, value: Any) -> float:
    """A Python, NumPy or torch scalar as the nearest float. True is 1."""
    plain = scalar(value)
    if not isinstance(plain, numbers.Real | Decimal):
        raise InputError(f"The {what} must be one number, but got {shown(value)}.")
    try:
        return float(plain)
    except (OverflowError, ValueError):
        raise InputError(f"The {what} is past the range of a 64-bit float.") from None


def by_name(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Logged values by name: {'train': {'loss': 1}} gives {'train/loss': 1}. None is left out."""
    if prefix.count("/") > MAX_DEPTH:
        raise InputError(f"The value of {prefix[:60]!r} is nested more than {MAX_DEPTH} deep.")
    found: dict[str, Any] = {}
    for key, value in values.items():
        if not isinstance(key := scalar(key), str | int):
            raise InputError(f"The curve's name must be text, but got {key!r:.60}.")
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            more = by_name(value, f"{name}/")
        else:
            more = {} if value is None else {name: value}
        if twice := more.keys() & found.keys():
            raise InputError(f"The values have {min(twice)!r} twice.")
        found |= more
    return found


def natural(what: str, value: Any, most: int = MAX_INTEGER) -> int:
    """A whole number, which may have come as a float such as 50.0."""
    plain = scalar(value)
    if isinstance(plain, float) and plain.is_integer() and plain <= 2**53:
        plain = int(plain)
    if isinstance(plain, bool) or not isinstance(plain, int) or not 0 <= plain <= most:
        limit = f"2^{most.bit_length()} - 1"
        raise InputError(
            f"The {what} must be an integer from 0 to {limit}, but got {shown(value)}."
        )
    return int(plain)


def finite(what: str, value: Any) -> float:
    """As `number`, but neither NaN nor infinite."""
    if not math.isfinite(plain := number(what, value)):
        raise InputError(f"The {what} must be finite, but got {plain}.")
    return plain


def config_json(config: Any) -> str:
    """A config as JSON with sorted keys. Unlike strict JSON it may hold infinity."""
    return json.dumps(config, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def seed_in(config: Mapping[str, Any]) -> int | None:
    """A config's own `seed`, if it can be a run's."""
    seed = config.get("seed")
    return seed if type(seed) is int and 0 <= seed <= MAX_SEED else None


def shared_settings(
    config: Mapping[str, Any], seed: int | None, ignored: Collection[str] = ()
) -> dict[str, Any]:
    """What a script's runs share across seeds: all but the run's seed and the `ignored` keys."""
    repeats = seed is not None and seed_in(config) == seed
    return without(config, {*ignored, "seed"} if repeats else set(ignored))


def beside_training(config: Mapping[str, Any], training: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluation's settings and its training run's, by dotted key.

    One of the training run's whose name the evaluation has too is known as training.NAME.
    """
    own = flatten(config)
    return own | {f"training.{k}" if k in own else k: v for k, v in flatten(training).items()}


def scalar(value: Any) -> Any:
    """The Python value in an array or tensor of one element; anything else as it is."""
    try:
        # A masked NumPy value would give 0.
        return value.item() if hasattr(value, "item") and not hasattr(value, "mask") else value
    except (ValueError, RuntimeError, TypeError):  # it holds several
        return value


def listed(names: str | Iterable[str]) -> list[str]:
    """Several names, or one, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def shown(value: Any) -> str:
    """A value in a few words, for a message."""
    kind = type(value).__name__
    if getattr(value, "shape", ()):
        return f"a {kind} of shape {tuple(value.shape)}"
    huge = isinstance(value, int) and value.bit_length() > 200
    return "a huge integer" if huge else f"the {kind} {value!r:.60}"
