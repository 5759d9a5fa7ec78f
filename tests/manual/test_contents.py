"""The manual stays true: what exists is in it, and what it names exists."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import worldlab
from tests.manual.test_install import call
from tests.support import python_reference, reference
from tests.support.manual import PAGES, ROOT, blocks, saved_as
from tests.support.programs import program
from worldlab import wandb
from worldlab.core.experiments import registry
from worldlab.core.settings.config import documented
from worldlab.core.studies.study_file import load_study
from worldlab.db.schema import VIEWS
from worldlab.db.sql import console


@pytest.mark.both_databases
def test_the_views_page_has_every_column_of_every_view_and_no_other(database):
    page = PAGES["views"]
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


# The page follows the pinned Typer's wording, and the quick tests also run on other versions.
@pytest.mark.slow
def test_the_reference_is_current_and_has_every_variable():
    assert PAGES["reference"] == reference.page(), "run `make reference`"
    source = "".join(
        f.read_text()
        for part in ("core", "db", "dashboard", "runners")
        for f in ROOT.glob(f"{part}/**/*.py")
    )
    assert set(re.findall(r'"(WORLDLAB_\w+)"', source)) == {
        *reference.VARIABLES,
        "WORLDLAB_DASHBOARD",
        "WORLDLAB_QUEUED_RUN",
    }


def test_the_python_reference_is_current_and_has_every_name():
    assert PAGES["python"] == python_reference.page(), "run `make reference`"
    assert {*dir(worldlab), "LightningLogger"} <= set(re.findall(r"### `(\w+)`", PAGES["python"]))
    named = set(re.findall(r"`(\w+)", PAGES["python"].partition("## `worldlab.wandb`")[2]))
    assert set(wandb.__all__) - {"Run"} <= named


def test_every_page_with_code_is_followed():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("*.py"))
    followed = set(re.findall(r'(?:follow|reading)\(\s*"([\w-]+)"', tests))
    assert followed == {page for page in PAGES if blocks(page)}


def test_no_block_escapes_the_reader_of_its_page():
    """The reader passes over `text` blocks and other fences, and only saves a named file."""
    diagrams_and_messages = {"architecture": 2, "paper": 1}
    loaded_by_its_test = {"dashboard": "login.toml", "your-test": "jitter.py"}
    for page, text in PAGES.items():
        code = [each for _, each in blocks(page)]
        fences = len(re.findall("```|~~~", text))
        assert fences == 2 * (len(code) + diagrams_and_messages.get(page, 0)), page
        for index, name in enumerate(map(saved_as, code)):
            if name and name != loaded_by_its_test.get(page):
                used = rf"{re.escape(name)}|from {Path(name).stem} import"
                assert re.search(used, "".join(code[index + 1 :])), (page, name)


def test_every_command_that_the_prose_names_exists_with_its_options():
    known = dict(reference.commands())
    prose = "".join(text for page, text in PAGES.items() if page != "CHANGELOG")
    for line in re.findall(r"`(worldlab [a-z][^`]*)`", prose):
        words = shlex.split(line)
        (name,) = (name for name in known if words[: name.count(" ") + 1] == name.split())
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line


@pytest.mark.parametrize("name", [name for name in registry.names() if "toy" not in name])
def test_every_setting_is_explained_and_every_preset_loads(cli, name):
    assert "Claims" in cli("experiments", name).out
    usual = registry.load(name)
    for experiment in registry.under(usual.name):
        assert [key for key, _, meaning in documented(experiment.config) if not meaning] == []
        fields = experiment.config.model_fields
        needed = [("env", "Pendulum-v1")] * ("env" in fields)
        needed += [("invariant", "laws:energy")] * ("invariant" in fields)
        needed += [("model", "models:Mine")] * (name == "all")
        for preset in experiment.presets:
            assert load_study(name, preset=preset, settings=needed).configs


def test_every_public_name_imports_and_every_link_leads_somewhere():
    assert all(getattr(worldlab, name) for name in dir(worldlab))
    for page, text in PAGES.items():
        folder = ROOT if page in ("README", "CHANGELOG") else ROOT / "docs"
        for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", text)):
            assert (folder / link).exists(), link
            headings = re.findall(r"^#+ (.*)", PAGES.get(Path(link).stem or page, ""), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in ["", *slugs], (link, anchor)


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"[(/]([\w-]+)\.md[#)]", PAGES["README"])
    assert set(PAGES) - set(linked) == {"README"}


@pytest.mark.parametrize(
    "unit", sorted(ROOT.glob("examples/systemd/*")), ids=lambda unit: unit.name
)
def test_the_service_units_are_valid(cli, unit):
    text = unit.read_text().replace("/opt/worldlab/bin", str(Path(sys.executable).parent))
    Path(unit.name).write_text(text)
    assert call(program("systemd-analyze"), "verify", Path(unit.name).resolve()) == ""
    cli(*re.search("ExecStart=\\S+ (.*)", text)[1].split(), "--help")
