"""Tags as scripts give them and as people type them. A bare tag's value is empty."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from .dotted_keys import spell
from .text import check_long, check_name
from .values import listed, scalar

Tags: TypeAlias = str | Iterable[str] | Mapping[str, Any] | None


def checked_tags(tags: Tags) -> dict[str, str]:
    """Values by name, from one name, several, or a mapping."""
    if tags is None:
        return {}
    pairs = tags.items() if isinstance(tags, Mapping) else ((name, "") for name in listed(tags))
    return {
        check_name("tag", as_text(name)): check_long(f"tag {name!r}", as_text(value))
        for name, value in pairs
    }


def typed_tags(texts: Iterable[str]) -> dict[str, str]:
    """Values by name, from NAME or NAME=VALUE."""
    parts = (text.partition("=") for text in texts)
    return checked_tags({name.strip(): value.strip() for name, _, value in parts})


def as_text(value: Any) -> Any:
    """A number, a flag or a path as text. Anything else is left to be checked."""
    plain = scalar(value)
    if isinstance(plain, os.PathLike):
        return os.fspath(plain)
    return spell(plain) if isinstance(plain, int | float) else value
