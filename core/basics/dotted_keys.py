"""Configs as flat settings, spelt for people."""

import json
import re
from collections.abc import Mapping, Sequence, Set
from os.path import commonprefix
from typing import Any

_CONTEXT = 5
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|[^\W_]+")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key: {'a': {'b': 1}} gives {'a.b': 1}. Lists stay whole."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def without(values: Mapping[str, Any], keys: Set[str], prefix: str = "") -> dict[str, Any]:
    """Settings without those at or under some dotted keys. A table that this empties goes."""
    if not keys:
        return dict(values)
    kept = {}
    for key, value in values.items():
        parts = (prefix + key).split(".")
        if any(".".join(parts[: end + 1]) in keys for end in range(len(parts))):
            continue
        if not (isinstance(value, Mapping) and value):
            kept[key] = value
        elif inner := without(value, keys, f"{prefix}{key}."):
            kept[key] = inner
    return kept


def words(key: str) -> list[str]:
    """A name's words: 'hub.apiKey' and '--hub-api-key' both give hub, api and key."""
    return [word.lower() for word in _WORD.findall(key)]


def spell(value: Any) -> str:
    """A setting as people read it: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spell_apart(values: Sequence[Any]) -> list[str]:
    """Each value spelt, with None as a blank; or all as JSON, if two would otherwise read alike."""
    plain = ["" if value is None else spell(value) for value in values]
    if len(set(plain)) == len(set(map(repr, values))):
        return plain
    return [json.dumps(value, ensure_ascii=False) for value in values]


def shortened(texts: Sequence[str], most: int = 24) -> list[str]:
    """Long texts with … for the start and the end that they share, so that what differs shows."""
    given = [text for text in dict.fromkeys(texts) if text]
    if len(given) < 2 or max(map(len, given)) <= most:
        return list(texts)
    start = len(commonprefix(given))  # noqa: RUF071 (letter by letter is what is wanted)
    end = len(commonprefix([text[start:][::-1] for text in given]))  # noqa: RUF071
    # Some of what they share stays on either side, to read the difference by.
    start, end = (size - _CONTEXT if size > 2 * _CONTEXT else 0 for size in (start, end))
    before, after = "…" if start else "", "…" if end else ""
    return [text and f"{before}{text[start : len(text) - end]}{after}" for text in texts]
