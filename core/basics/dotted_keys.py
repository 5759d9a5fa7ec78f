"""Configs as flat settings, spelt for people."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{'a': {'b': 1}} gives {'a.b': 1}. Lists stay whole."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def spell(value: Any) -> str:
    """A setting as people read it: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differences(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each config, 'key=value, ...' over the keys on which the configs disagree."""
    flats = [{key: spell(value) for key, value in flatten(each).items()} for each in configs]
    keys = sorted({key for flat in flats for key in flat})
    varied = [key for key in keys if len({flat.get(key) for flat in flats}) > 1]
    return [", ".join(f"{key}={flat[key]}" for key in varied if key in flat) for flat in flats]
