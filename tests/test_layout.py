"""The tree reads as a table of contents, and any tool can follow its imports."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOP = ("core", "db", "dashboard", "runners")
FOLDERS = sorted({file.parent for top in TOP for file in ROOT.glob(f"{top}/**/*.py")})


def modules(folder):
    return [file for file in folder.glob("*.py") if file.name != "__init__.py"]


def test_no_folder_has_more_than_a_dozen_modules():
    assert {str(f): len(modules(f)) for f in FOLDERS if len(modules(f)) > 12} == {}


def test_the_architecture_page_shows_every_folder_and_no_other():
    tree = re.search(
        r"## The tree\n+```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    )
    shown, path = set(), []
    for indent, name in re.findall(r"^( *)(\w+)/", tree[1], re.M):
        path[len(indent) // 2 :] = [name]
        shown.add(ROOT.joinpath(*path))
    assert shown - {ROOT / "migrations"} == set(FOLDERS)


def test_every_import_of_our_own_code_names_a_real_path():
    script = ROOT / "dashboard/server/main.py"  # Streamlit runs it, outside any package
    for file in (file for folder in FOLDERS for file in folder.glob("*.py") if file != script):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                assert target.is_dir() or target.with_suffix(".py").is_file(), (file, node.module)
            elif isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("worldlab."), (file, node.module)
