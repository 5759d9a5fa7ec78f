"""Configs that name the user's own code, as `package.module:object`."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Collection, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, field_validator

from ..basics.values import IN_MEMORY
from .config import Config, documented, types_at
from .source_digest import package_digest

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
# An object in memory: what it is and its version, or only the version.
_DESCRIBED = re.compile(r"<(?:(.+), )?[^,]+>", re.S)


class UserCode(Config):
    """A config field that names code. The text 'module:object' is short for {object = ...}."""

    object: str
    """Where it is, as `package.module:object`."""

    @classmethod
    def as_written(cls, value: Any, folder: Path) -> Any:
        return {"object": value} if isinstance(value, str) else value

    @field_validator("object")
    @classmethod
    def _well_formed(cls, value: str) -> str:
        if not (_REFERENCE.fullmatch(value) or _DESCRIBED.fullmatch(value)):
            raise ValueError(f"Expected code named as package.module:object, but got {value!r}.")
        return value

    @property
    def module(self) -> str:
        """The module that loading it imports."""
        return IN_MEMORY if _DESCRIBED.fullmatch(self.object) else self.object.partition(":")[0]

    @property
    def title(self) -> str:
        """What results call it."""
        described = _DESCRIBED.fullmatch(self.object)
        return (described and described[1]) or self.object

    def load(self, in_memory: Mapping[str, Any] | None = None) -> Any:
        """Import the object that this field names, unless it is one of those `in_memory`."""
        if in_memory and self.object in in_memory:
            return in_memory[self.object]
        search_current_folder()
        path = self.object.partition(":")[2].split(".")
        return reduce(getattr, path, importlib.import_module(self.module))


def in_memory_name(version: str, what: str = "") -> str:
    """What stands in a config for an object in memory: '<make(mass=2.0), version v1>'."""
    return f"<{what}, {version}>" if what else f"<{version}>"


def named_modules(value: object) -> set[str]:
    """The modules that a config names, at any depth."""
    if isinstance(value, UserCode):
        return {value.module}
    if isinstance(value, BaseModel | Mapping):
        value = list(dict(value).values())
    items = value if isinstance(value, list | tuple) else ()
    return {module for item in items for module in named_modules(item)}


def code_keys(model: type[Config]) -> list[str]:
    """The settings of a kind of config that name code."""
    return [
        key
        for key, _, _ in documented(model)
        for kinds in [types_at(model, key.split("."))]
        # Or a table of them, by name.
        for kind in [*kinds, *(inner for each in kinds for inner in get_args(each))]
        if isinstance(kind, type) and issubclass(kind, UserCode)
    ]


def is_allowed(module: str, allowed: Collection[str]) -> bool:
    """Allowing a package allows the modules inside it."""
    return any(module == name or module.startswith(f"{name}.") for name in allowed)


def search_current_folder() -> None:
    """Let imports find the user's files. Last in the path, so that they shadow no library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()


def source_digest(module: str) -> str:
    """The hash of a module that a config names, which may be in the current folder."""
    if module in (IN_MEMORY, "worldlab"):  # our own adapters go by the experiment's protocol
        return ""
    search_current_folder()
    return package_digest(module)
