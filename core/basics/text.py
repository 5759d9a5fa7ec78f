"""Text that both databases store exactly, and text files as editors save them."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from .errors import InputError

# Six names make up a unit result's key, and a PostgreSQL index entry holds 2,704 bytes.
MAX_NAME_BYTES = 400
MAX_TEXT_CHARACTERS = 100_000
MAX_TOML_BYTES = 1_000_000

BACKSLASHES = (
    "In double quotes a backslash begins an escape, so write a Windows path in 'single quotes', "
    "or with forward slashes."
)

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def check_text(kind: str, text: str) -> str:
    """`text`, unless PostgreSQL could not return it as given."""
    if _UNSTORABLE.search(text):
        raise InputError(f"The {kind} {text[:60]!r} holds a NUL or a byte that is not Unicode.")
    return text


def check_name(kind: str, name: object, *, may_be_empty: bool = False) -> str:
    """`name`, if it is text that can be part of a key."""
    if not isinstance(name, str):
        raise InputError(f"The {kind} must be text, but got {name!r:.60}.")
    if not name.strip() and not may_be_empty:
        raise InputError(f"The {kind} is empty.")
    if len(check_text(kind, name).encode()) > MAX_NAME_BYTES:
        raise InputError(f"The {kind} {name[:40]!r}... is over {MAX_NAME_BYTES} bytes long.")
    return name


def check_long(kind: str, text: object) -> str:
    """`text`, if it is text that may stand in a note or a description."""
    if not isinstance(text, str):
        raise InputError(f"The {kind} must be text, but got {text!r:.60}.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"The {kind} is over {MAX_TEXT_CHARACTERS:,} characters long.")
    return check_text(kind, text)


def storable(text: str) -> str:
    """Program output with a visible mark in place of each character that cannot be stored."""
    return _UNSTORABLE.sub("\ufffd", text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, such as '1 run' or '2 runs'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """A file's content, unless it is over the limit."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    check_not_pointer(path, data)
    return data


def check_not_pointer(path: Path, start: bytes) -> None:
    """Refuse the few lines of text that a clone leaves where Git LFS has not fetched a file."""
    if start.startswith(b"version https://git-lfs.github.com/spec/"):
        raise InputError(
            f"{path} is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`."
        )


def read_text(path: Path, max_bytes: int, encoding: str | None = None) -> str:
    """A text file as any editor saves it."""
    return decode(path, read_bytes(path, max_bytes), encoding)


def decode(path: Path, data: bytes, encoding: str | None = None, *, mend: bool = True) -> str:
    """A file's text. Without an `encoding`, ftfy works it out, and may `mend` a mixture of two."""
    import ftfy

    try:
        text = data.decode(encoding) if encoding else ftfy.guess_bytes(data)[0]
    except UnicodeError as error:
        raise InputError(f"{path} cannot be read as text: {error}.") from None
    if "\x00" in text:
        raise InputError(f"{path} is not a text file, or is UTF-16 without a byte-order mark.")
    return (ftfy.fix_encoding(text) if mend and not encoding else text).removeprefix("\ufeff")


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file, whose text is taken as it is written."""
    text = re.sub(r"\r\n?", "\n", decode(path, read_bytes(path, MAX_TOML_BYTES), mend=False))
    try:
        return tomllib.loads(text)
    except ValueError as error:
        hint = _toml_hint(text, str(error))
        raise InputError(f"{path} is not valid TOML: {error}. {hint}".rstrip()) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read.") from None


def _toml_hint(text: str, error: str) -> str:
    """The cause of an error of tomllib's, where that is hard to see."""
    if place := re.search(r"at line (\d+), column (\d+)", error):
        text = text.split("\n")[int(place[1]) - 1]
        there = text[int(place[2]) - 1 :][:1]
        if text.startswith("```"):
            return "Remove the lines of ``` that were copied with it."
        if there.isalpha() and not there.isascii():
            return f"Text with a letter such as {there!r} goes in quotes."
        if not there.isascii():
            name = unicodedata.name(there, ascii(there)).lower()
            return f"The character there is a {name}, as in text from a web page; type it again."
    return BACKSLASHES if re.search(r'"[^"]*\\', text) else ""


def portable_path(written: str) -> str:
    """A path from a TOML file, which may have been typed on Windows, with forward slashes."""
    if re.search(r"[\b\t\n\f\r]", written):
        raise InputError(f"The path {written!r} holds a control character. {BACKSLASHES}")
    return written.replace("\\", "/")
