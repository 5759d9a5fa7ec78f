"""Configs that name the user's own code, as `package.module:object`."""

import ast
import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_validator

from ..basics.errors import InputError
from ..basics.hashing import digest
from ..basics.values import IN_MEMORY
from ..contract.config import Config, documented, types_at

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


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
        if not _REFERENCE.fullmatch(value):
            raise ValueError(f"Expected code named as package.module:object, but got {value!r}.")
        return value

    @property
    def module(self) -> str:
        """The module that loading it imports."""
        return self.object.partition(":")[0]

    def load(self) -> Any:
        """Import the object."""
        search_current_folder()
        path = self.object.partition(":")[2].split(".")
        return reduce(getattr, path, importlib.import_module(self.module))


def named_modules(value: object) -> set[str]:
    """The modules that a config names, at any depth."""
    return {code.module for code in _named(value)}


def code_keys(model: type[Config]) -> list[str]:
    """The settings of a kind of config that name code."""
    return [
        key
        for key, _, _ in documented(model)
        if any(
            isinstance(t, type) and issubclass(t, UserCode) for t in types_at(model, key.split("."))
        )
    ]


def _named(value: object) -> Iterator[UserCode]:
    if isinstance(value, UserCode):
        yield value
    elif isinstance(value, BaseModel | Mapping):
        yield from _named(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named(item)


def is_allowed(module: str, allowed: Collection[str]) -> bool:
    """Allowing a package allows the modules inside it."""
    return any(module == name or module.startswith(f"{name}.") for name in allowed)


def search_current_folder() -> None:
    """Let imports find the user's files. Last in the path, so that they shadow no library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()


def source_digest(module: str) -> str:
    """A hash of the module and of the user's other files that it imports, read but not run.

    The user's files are those under the folder that holds the module's top-level package; for
    an installed package, that package alone.
    """
    if module == IN_MEMORY:
        return ""
    search_current_folder()
    top = module.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        spec = None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    root = next((Path(p).parent for p in places if _file(Path(p).parent, module)), None)
    if root is None:
        raise InputError(
            f"Cannot find the source of the module {module!r} here or on PYTHONPATH; "
            "run from its folder, or install its package."
        )
    installed = root in {Path(sysconfig.get_path(key)) for key in ("purelib", "platlib", "stdlib")}
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if not name or name in sources or (installed and not is_allowed(name, [top])):
            continue
        pending.append(name.rpartition(".")[0])
        if file := _file(root, name):
            source = file.read_bytes()
            sources[name] = digest(source)
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            pending += _imports(source, file, package)
    return digest(sources)


def _file(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((f for f in (stem / "__init__.py", stem.with_suffix(".py")) if f.is_file()), None)


def _imports(source: bytes, file: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                yield ".".join(filter(None, [above, node.module, alias.name]))
