"""Put *** in the place of secrets. One that this process has met is masked wherever it turns up."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from ..basics.errors import InputError
from ..basics.secrets import MASK, is_distinctive, is_secret, is_surely_one, spans

# The comments by which detect-secrets and gitleaks are told that a line holds no secret.
ALLOWED = ("pragma: allowlist secret", "gitleaks:allow")
# A key of a queued run's `requires`, once `db mask` has changed what the run would be given.
MARK = "masked"

# Longest first. It is replaced and never changed, so any thread may read it.
_known: tuple[str, ...] = ()


def remember(secrets: Iterable[str]) -> None:
    """Mask these from now on, however they are escaped, unless they are ordinary words."""
    global _known
    if new := {form for secret in secrets for form in _spellings(secret)}.difference(_known):
        _known = tuple(sorted({*_known, *new}, key=lambda each: (-len(each), each)))


def remember_surroundings() -> None:
    """Remember the secrets in this process's environment and command line, as they are now."""
    remember(_in_surroundings(tuple(os.environ.items()), tuple(map(str, sys.argv))))


def remember_in(value: Any, name: str = "") -> None:
    """Remember the secrets in a config, a command line or a patch."""
    for key, leaf in _leaves(value, name):
        remember([leaf] if is_secret(key, leaf) else _found(leaf))


def text(given: str, passwords: Iterable[str] = ()) -> str:
    """Text without its secrets, and without these `passwords`, however short."""
    for secret in sorted((*_known, *passwords), key=len, reverse=True):
        given = given.replace(secret, MASK)
    parts, done = [], 0
    for start, end in _spans(given):
        if start >= done:
            parts += [given[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, given[done:]])


def settings(value: Any, name: str = "") -> Any:
    """A copy of a config, or of any JSON, without its secrets."""
    if isinstance(value, Mapping):
        return {key: settings(item, _within(name, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [settings(item, key) for key, item in _items(value, name)]
    if not isinstance(value, str):
        return value
    return MASK if is_secret(name, value) else text(value)


def patch(given: bytes) -> bytes:
    """A git patch without its secrets. Those of its lines that had none still apply."""
    remember(_in_patch(given))
    return _masked_patch(given, _known)


def restored(stored: Any, given: Any) -> Any:
    """A stored config with its secrets back, as far as a script has `given` them again."""
    if isinstance(stored, Mapping) and isinstance(given, Mapping):
        return {key: restored(item, given.get(key, item)) for key, item in stored.items()}
    return given if stored == MASK or settings(given) == stored else stored


def refuse_secrets(config: Mapping[str, Any]) -> None:
    """Raise InputError for a secret in what is queued. A worker runs just what is stored."""
    remember_surroundings()
    for key, leaf in _leaves(config, ""):
        if settings(leaf, key) != leaf:
            raise InputError(
                f"The value of {key} holds a secret, which would be stored with the runs. Leave "
                "it out, set it in the worker's environment, and have your code read it there."
            )


def line_of_secret(content: bytes) -> int | None:
    """The number of a file's first line that surely has a secret, and is not marked as ALLOWED."""
    body = content.decode("latin-1")
    starts = [m.start() for s in _known for m in re.finditer(re.escape(s.encode()), content)]
    if b"\0" not in content[:8000]:
        starts += [start for start, end in spans(body) if is_surely_one(body, start, end)]
    for start in sorted(starts):
        line = body[body.rfind("\n", 0, start) + 1 :].partition("\n")[0]
        if not any(mark in line for mark in ALLOWED):
            return body.count("\n", 0, start) + 1
    return None


def _found(within: str) -> list[str]:
    return [within[start:end] for start, end in _spans(within)]


def _spans(within: str) -> list[tuple[int, int]]:
    return _spans_of_short(within) if len(within) < 200 else sorted(spans(within))


@lru_cache(maxsize=2000)
def _spans_of_short(within: str) -> list[tuple[int, int]]:
    """The runs of a sweep have most of their settings in common."""
    return sorted(spans(within))


@lru_cache(maxsize=256)
def _spellings(secret: str) -> list[str]:
    """Output is masked a few lines at a time, so each long line of a secret counts by itself."""
    if not is_distinctive(secret := secret.strip()) or MASK in secret:
        return []
    plain = secret.encode(errors="replace").decode()
    lines = [line for line in plain.splitlines() if len(line) > 30 and " " not in line]
    return [plain, quote(plain, safe=""), repr(plain)[1:-1], *lines]


@lru_cache(maxsize=1)
def _in_surroundings(variables: tuple[tuple[str, str], ...], argv: tuple[str, ...]) -> list[str]:
    named = [*variables, *_items(argv, "")]
    secrets = [value for name, value in named if is_secret(name, value)]
    return secrets + _found("\n".join([shlex.join(argv), *(value for _, value in variables)]))


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, _within(name, key))
    elif isinstance(value, list | tuple):
        for key, item in _items(value, name):
            yield from _leaves(item, key)
    elif isinstance(value, str):
        yield name, value


def _within(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)


def _items(items: Iterable[Any], name: str) -> Iterator[tuple[str, Any]]:
    """Each with its list's name, or in a list of arguments with that of the flag before it."""
    flag = None
    for item in items:
        is_flag = isinstance(item, str) and item.startswith("--")
        yield name if is_flag else flag or name, item
        flag = item if is_flag and "=" not in item else None


def _files_in(patch: bytes) -> list[tuple[str, bool]]:
    """Each file's part, and whether it is text. A binary one is encoded, and is left alone."""
    parts = re.split(r"(?m)^(?=diff --git )", patch.decode(errors="surrogateescape"))
    return [(part, "\nGIT binary patch\n" not in part) for part in parts]


# Cached, since a script may begin many runs a second with one patch.
@lru_cache(maxsize=1)
def _in_patch(given: bytes) -> list[str]:
    return [secret for part, is_text in _files_in(given) if is_text for secret in _found(part)]


@lru_cache(maxsize=1)
def _masked_patch(given: bytes, known: tuple[str, ...]) -> bytes:
    parts = (text(part) if is_text else part for part, is_text in _files_in(given))
    return "".join(parts).encode(errors="surrogateescape")
