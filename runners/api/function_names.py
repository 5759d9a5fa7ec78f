"""A name for a function in memory that shows what it was made with: `make(mass=2.0)`.

Two functions get one name only if they agree in their own names, in the arguments that are bound
to them, and in the variables that they read from outside themselves.
"""

import dis
import hashlib
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

from ...core.basics.hashing import digest
from ...core.basics.text import storable

_MAX_DEPTH = 6
_MAX_VALUE_CHARACTERS = 30
_MAX_NAME_CHARACTERS = 90
_MAY_BE_SECRET = re.compile(r"token|key|secret|passw|credential|auth", re.I)
_LOGGERS = ("worldlab.runners.", "logging", "tqdm")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
_STORES = ("STORE_GLOBAL", "STORE_DEREF")


def name_of(function: Any, seed: int | None = None) -> str:
    """A variable that holds the run's `seed` is left out, so that seeds share a config."""
    name = _Describer(seed).text(function, 0)
    return name if len(name) <= _MAX_NAME_CHARACTERS else _cut(name, _MAX_NAME_CHARACTERS)


class _Describer:
    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._seen: dict[int, tuple[Any, str]] = {}

    def text(self, value: Any, depth: int) -> str:
        if isinstance(value, np.generic | os.PathLike):
            value = value.item() if isinstance(value, np.generic) else os.fspath(value)
        if value is None or isinstance(value, Number | str | bytes | Enum | range):
            return storable(repr(value))
        if isinstance(value, np.ndarray | torch.Tensor):
            return _array(value)
        if inspect.isclass(value) or inspect.ismodule(value) or inspect.isbuiltin(value):
            return str(value.__name__)
        if (
            depth
            and isinstance(value, FunctionType)
            and _is_installed(value)
            and not value.__closure__
        ):
            return value.__name__
        if depth > _MAX_DEPTH:
            return "..."
        if id(value) not in self._seen:  # the value is kept, so that nothing else gets its id
            self._seen[id(value)] = value, "..."
            self._seen[id(value)] = value, self._compound(value, depth + 1)
        return self._seen[id(value)][1]

    def _compound(self, value: Any, depth: int) -> str:
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.text(each, depth) for each in value]
            return f"[{', '.join(items if isinstance(value, list | tuple) else sorted(items))}]"
        if isinstance(value, Mapping):
            return self._call(
                "dict", {self.text(k, depth).strip("'"): value[k] for k in value}, depth
            )
        return self._call(*_parts(value), depth)

    def _call(self, name: str, bound: Mapping[str, Any], depth: int) -> str:
        shown = []
        for key, value in sorted(bound.items()):
            is_seed = isinstance(value, int | np.integer) and value == self._seed
            if is_seed and key.lower().rstrip("']").endswith("seed"):
                continue
            text = self.text(value, depth)
            if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
                if text == key.rpartition(".")[2]:  # it only calls something by its own name
                    continue
            elif isinstance(value, str | bytes) and (_MAY_BE_SECRET.search(key) or "@" in text):
                text = _cut(text, 0)
            shown.append(f"{key}={_cut(text, _MAX_VALUE_CHARACTERS)}")
        return f"{name}({', '.join(shown)})" if shown else name


def _parts(value: Any) -> tuple[str, dict[str, Any]]:
    """What something is called, and the values that it holds, by name."""
    if isinstance(value, partial):
        name, bound = _parts(value.func)
        keys = [f"argument {i}" for i in range(1, len(value.args) + 1)]
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(value.func).parameters.values()
            named = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
            keys = [*named, *keys[len(named) :]]
        return name, bound | dict(zip(keys, value.args, strict=False)) | value.keywords
    if inspect.ismethod(value):
        (owner, held), (name, bound) = _parts(value.__self__), _parts(value.__func__)
        return f"{owner}.{name}", held | bound
    if isinstance(value, FunctionType):
        return _function(value)
    if inspect.isclass(value) or isinstance(value, np.ufunc) or inspect.isroutine(value):
        return str(value.__name__), {}
    held = dict(getattr(value, "__dict__", {}))
    slots = (key for kind in type(value).__mro__ for key in getattr(kind, "__slots__", ()))
    held |= {key: getattr(value, key, None) for key in slots if not key.startswith("__")}
    if isinstance(value, torch.nn.Module):  # its weights are a model's, for which a version stands
        held = {k: v for k, v in held.items() if not k.startswith("_") and k != "training"}
    elif type(value).__module__.startswith(_LOGGERS):
        held = {}
    return type(value).__name__, held


def _function(function: FunctionType) -> tuple[str, dict[str, Any]]:
    code, name = function.__code__, function.__name__
    steps = list(_instructions(code))
    if name == "<lambda>":  # only its code tells it from another
        name = f"lambda#{digest([_spelt(each) for each in steps])[:6]}"
    # A library's own globals are its state, and not what the user made the function with.
    variables = {} if _is_installed(function) else dict(function.__globals__)
    for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            variables[key] = cell.cell_contents
    # What it assigns to, such as a count of its calls, is its own state.
    own = {each.argval for each in steps if each.opname in _STORES} | set(code.co_cellvars)
    # A default may have been bound in a loop, as in `lambda mass=mass: ...`.
    defaults = reversed(function.__defaults__ or ())
    bound = dict(zip(reversed(code.co_varnames[: code.co_argcount]), defaults, strict=False))
    bound |= function.__kwdefaults__ or {}
    bound = {key: value for key, value in bound.items() if value is not None}
    for i, step in enumerate(steps):
        if step.opname in _LOADS and step.argval in variables and step.argval not in own:
            key, value = _followed(step.argval, variables[step.argval], steps[i + 1 : i + 13])
            bound[key] = value
    return name, bound


def _is_installed(function: FunctionType) -> bool:
    return bool(re.search(r"/lib(64)?/python|^<frozen ", function.__code__.co_filename))


def _followed(key: str, value: Any, after: list[dis.Instruction]) -> tuple[str, Any]:
    """Of `args.mass` or `config["mass"]`, only that setting, since the others may hold anything."""
    with suppress(Exception):  # the function itself will meet this when it is called
        while len(after) > 1:
            step, following = after[:2]
            indexes = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                found = getattr(value, step.argval)
                if inspect.isbuiltin(found) and step.argval not in ("append", "extend", "add"):
                    break  # such as `config.get`, which reads the whole of it
                key, value, after = f"{key}.{step.argval}", found, after[1:]
            elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and indexes:
                key, value, after = f"{key}[{step.argval!r}]", value[step.argval], after[2:]
            else:
                break
    return key, value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _spelt(step: dis.Instruction) -> str:
    if isinstance(step.argval, frozenset):  # whose order differs between processes
        return str(sorted(map(ascii, step.argval)))
    return "code" if isinstance(step.argval, CodeType) else f"{step.opname} {step.argval!a}"


def _array(value: "np.ndarray | torch.Tensor") -> str:
    if isinstance(value, torch.Tensor):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    if value.size <= 8 or value.dtype.hasobject:
        return repr(value.tolist())
    return f"array{list(value.shape)}#{hashlib.sha256(value.tobytes()).hexdigest()[:8]}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: max(most - 9, 0)]}#{digest(text)[:8]}"
