"""The manual stays true: what exists is in it, and what is in it works."""

import re
import shlex
from pathlib import Path

import pytest
import typer

import worldlab
from tests.support.data import ask
from worldlab.core import registry
from worldlab.core.config import documented
from worldlab.core.study import load_study
from worldlab.db import console
from worldlab.db.schema import VIEWS
from worldlab.runners.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {file: file.read_text() for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def commands(group, name="worldlab"):
    for word, command in group.commands.items():
        yield from (
            commands(command, f"{name} {word}")
            if hasattr(command, "commands")
            else [(f"{name} {word}", command)]
        )


def test_the_sql_page_has_every_column_of_every_view_and_no_other(database):
    page = PAGES[ROOT / "docs/sql.md"]
    written = {}
    for view in VIEWS:
        section = page.split(f"## `{view}`\n")[1].split("\n## ")[0]
        naming = "".join(
            line.split("|")[1] if line.startswith("|") else line for line in section.splitlines()
        )
        names = set(re.findall(r"`(\w+)`", naming))
        written[view] = {column for name in names for column in written.get(name, [name])}
        assert written[view] == set(
            console.query(database, f"SELECT * FROM {view}", 1, 30).columns
        ), view


def test_every_command_is_in_the_manual_and_every_command_in_it_exists():
    known = dict(commands(typer.main.get_command(app)))
    assert [name for name in known if name not in MANUAL] == []
    for line in re.findall(
        r"^worldlab .*", "".join(blocks(MANUAL, "(?:sh|text)")).replace("\\\n", ""), re.M
    ):
        (name,) = (name for name in known if f"{line} ".startswith(f"{name} "))
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert {
            word for word in shlex.split(line, comments=True) if word.startswith("--")
        } <= options, line


@pytest.mark.parametrize("name", [name for name in registry.names() if "toy" not in name])
def test_every_setting_is_explained_and_every_preset_loads(cli, name):
    experiment = registry.load(name)
    assert [key for key, _, meaning in documented(experiment.config) if not meaning] == []
    assert "Claims" in cli("experiments", name).out
    assert all(load_study(name, preset=preset).configs for preset in experiment.presets)


def test_every_public_name_imports_and_every_link_leads_somewhere():
    assert all(getattr(worldlab, name) for name in dir(worldlab))
    for file, text in PAGES.items():
        for link in re.findall(r"\]\(([^)#]+)", text):
            assert (file.parent / link).exists(), link


@pytest.mark.slow
def test_the_manuals_queries_answer(full):
    assert all(ask(full, query) for query in blocks(MANUAL, "sql"))
