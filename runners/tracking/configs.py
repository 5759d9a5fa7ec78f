"""A script's config as nested dicts and lists, in a form that is the same in every process."""

import argparse
import dataclasses
import datetime
import enum
import functools
import inspect
import math
import os
import re
import types
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.basics.text import check_name, check_text
from ...core.basics.values import MAX_DEPTH, config_json, shown

MAX_CONFIG_BYTES = 1_000_000
MAX_SETTINGS = 10_000

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='?\d{9,}'?")
# An object's attributes are followed this far, since they may lead to a whole program.
_OBJECT_DEPTH = 2


def settings(config: Any) -> dict[str, Any]:
    """Raises InputError only for a config that is ambiguous, or past a limit."""
    if config is not None and _fields(config) is None:
        own = _attributes(config)
        if not own or isinstance(config, str | Sequence):
            raise InputError(
                "The config must be a dict, a dataclass, a namespace or another object with "
                f"settings, but got {shown(config)}."
            )
        config = own
    plain: dict[str, Any] = _Walk().plain({} if config is None else config, "", 0, listed=False)
    if len(config_json(plain).encode()) > MAX_CONFIG_BYTES:
        raise _too_large()
    return plain


class _Walk:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._visited = self._objects = 0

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
            found = {}
            for given, item in fields.items():
                key = given if type(given) is str else self._text(given, name, depth)
                check_name(f"config key in {name!r}" if name else "config key", key)
                inner = f"{name}.{key}" if depth else key
                if key in found:
                    raise InputError(f"The config has {inner!r} twice, as text and as {given!r}.")
                found[key] = self.plain(item, inner, depth + 1, listed=listed)
            return found
        value = _leaf(value)
        if isinstance(value, str):
            return check_text(f"value of {name!r},", str(value))
        if isinstance(value, int) and value.bit_length() > 4096:
            raise InputError(f"The config key {name!r} holds an integer of over 4,096 bits.")
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes | bytearray):
            items = [self.plain(item, name, depth + 1, listed=True) for item in value]
            return sorted(items, key=_in_order) if isinstance(value, Set) else items
        return check_text(f"value of {name!r},", self._described(value, name, depth))

    def _text(self, value: Any, name: str, depth: int) -> str:
        return spell(self.plain(value, name, depth + 1, listed=True))

    def _described(self, value: Any, name: str, depth: int) -> str:
        """Readable text for what JSON has no form for. It holds no memory address."""

        def call(head: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
            if self._objects >= _OBJECT_DEPTH:
                return f"{head}(...)"
            self._objects += 1
            parts = [self._text(each, name, depth) for each in arguments]
            parts += [f"{k}={self._text(keywords[k], name, depth)}" for k in sorted(keywords)]
            self._objects -= 1
            return f"{head}({', '.join(parts)})"

        if isinstance(value, functools.partial):
            return call("partial", [value.func, *value.args], value.keywords)
        if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
            # Its name does not say which it is, so it is known by its source and what it captured.
            captured = _captured(value)
            return call(f"{_source(value)} with ", [], captured) if captured else _source(value)
        if isinstance(value, type | types.ModuleType) or inspect.isroutine(value):
            return _name(value)
        with suppress(Exception):  # the user's own __repr__
            if any("__repr__" in vars(kind) for kind in type(value).__mro__[:-1]):
                return " ".join(_ADDRESS.sub("", repr(value)).split())
        return call(_name(type(value)), [], _attributes(value, of_class=False))

    def _claim(self, name: str) -> None:
        if check_name("config key", name) in self._names:
            raise InputError(f"The config has {name!r} twice, as a dotted key and a nested one.")
        self._names.add(name)
        if len(self._names) > MAX_SETTINGS:
            raise InputError(f"The config has more than {MAX_SETTINGS:,} settings.")


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """The settings in a mapping or a config object, or None if it is neither."""
    if value is None or isinstance(value, str | int | float | type):
        return None
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, Mapping):
        return _of_omegaconf(value, list(value)) if library == "omegaconf" else value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, argparse.Namespace) or type(value).__name__ == "SimpleNamespace":
        return vars(value)
    # pydantic's models; ml_collections' and transformers' configs.
    for method in ("model_dump", "to_dict"):
        if hasattr(type(value), method):
            with suppress(Exception):
                found = getattr(value, method)()
                return found if isinstance(found, Mapping) else None
    return None


def _of_omegaconf(node: Any, keys: Sequence[Any]) -> dict[Any, Any]:
    """Values resolved, or as written where that fails, as it does for ???."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    found = {}
    for key in keys:
        try:
            found[key] = node[key]
        except OmegaConfBaseException:
            written: Any = OmegaConf.to_container(node)
            found[key] = written[key]
    return found


def _leaf(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _leaf(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if type(value).__module__ == "torch" and type(value).__name__ in ("device", "dtype"):
        return str(value)
    if type(value).__module__ == "omegaconf.listconfig":
        return list(_of_omegaconf(value, range(len(value))).values())
    if hasattr(value, "tolist") and hasattr(value, "shape") and not isinstance(value, type):
        if math.prod(value.shape) > MAX_CONFIG_BYTES:
            raise _too_large()
        return value.tolist()
    return value


def _attributes(value: Any, *, of_class: bool = True) -> dict[str, Any]:
    """An object's public attributes. A config may also keep its settings in its class."""
    kind = value if isinstance(value, type) else type(value)
    found: dict[str, Any] = {}
    for each in reversed(kind.__mro__[:-1]) if of_class and kind.__module__ != "builtins" else ():
        found |= {k: v for k, v in vars(each).items() if not hasattr(v, "__get__")}
    if not isinstance(value, type):
        slots = {k: getattr(value, k, None) for k in getattr(kind, "__slots__", ())}
        found |= slots | getattr(value, "__dict__", {})
    return {k: v for k, v in found.items() if isinstance(k, str) and not k.startswith("_")}


def _name(value: Any) -> str:
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", type(value).__name__)
    # A script is __mp_main__ in the processes that it spawns.
    return name if module in (None, "builtins", "__main__", "__mp_main__") else f"{module}.{name}"


def _source(function: types.FunctionType) -> str:
    """A lambda's body, or a local function's name. Without a source file, what its code uses."""
    code = function.__code__
    if function.__name__ != "<lambda>":
        return _name(function)
    head = f"lambda {', '.join(code.co_varnames[: code.co_argcount])}".strip()
    spans = [
        ((first, start), (last, end))
        for first, last, start, end in code.co_positions()
        if first and last and start is not None and end
    ]
    with suppress(OSError, IndexError, ValueError):
        (first, start), (last, end) = min(s for s, _ in spans), max(e for _, e in spans)
        lines = [line.encode() for line in inspect.findsource(function)[0][first - 1 : last]]
        lines[-1] = lines[-1][:end]
        return f"{head}: {' '.join(b''.join(lines)[start:].decode().split())}"
    constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
    used = ", ".join(map(str, [*code.co_names, *constants]))
    return f"{head}: <code {digest(code.co_code)[:8]}, using {used}>"


def _captured(function: types.FunctionType) -> dict[str, Any]:
    """The values that a function took from where it was made: its closure, and its defaults."""
    code, found = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    names = reversed(code.co_varnames[: code.co_argcount])
    return found | dict(zip(names, reversed(function.__defaults__ or ()), strict=False))


def _in_order(item: Any) -> tuple[bool, Any]:
    is_number = isinstance(item, int | float) and item == item
    return (False, item) if is_number else (True, config_json(item))


def _too_large() -> InputError:
    return InputError(f"The config is over {MAX_CONFIG_BYTES:,} bytes; store it as an artifact.")
