"""A hash of someone's source files, so that an edit to their code is noticed."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..basics.errors import InputError
from ..basics.hashing import digest


def package_digest(module: str) -> str:
    """A hash of the module and of the user's other files that it imports, read but not run.

    The user's files are those under the folder that holds the module's top-level package; for
    an installed package, that package alone.
    """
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
        if not name or name in sources or (installed and name.partition(".")[0] != top):
            continue
        pending.append(name.rpartition(".")[0])
        if file := _file(root, name):
            source = file.read_bytes()
            sources[name] = digest(source)
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            pending += _imports(source, file, package)
    return digest(sources)


def script_digest(files: Sequence[Path]) -> str:
    """A hash of the user's files that a script has loaded, and of any that it may yet load.

    The script comes first. A package counts whole, since Hydra imports its modules by name.
    """
    sources: dict[Path, str] = {}
    pending = list(files)
    while pending:
        if (file := pending.pop()) in sources:
            continue
        folder, sources[file] = file.parent, ""
        with suppress(OSError, ValueError, InputError):  # no stray file may stop a training
            sources[file] = digest(source := file.read_bytes())
            if file.name == "__init__.py":
                pending += [*folder.glob("*.py"), *folder.glob("*/__init__.py")]
            elif (folder / "__init__.py").is_file():
                pending.append(folder / "__init__.py")
            else:
                roots = {folder, files[0].parent}
                for name in _imports(source, file, ""):
                    parts = name.split(".")
                    within = (".".join(parts[: n + 1]) for n in range(len(parts)))
                    pending += filter(
                        None, (_file(root, each) for each in within for root in roots)
                    )
    return digest(sorted(sources.values()))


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
