"""The manual stays true: what exists is in it, and what is in it works."""

import os
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import worldlab
from tests.support import reference
from tests.support.data import ask
from tests.support.programs import PASSWORD, Postgres, program
from tests.test_install import call
from worldlab.core.contract.config import documented
from worldlab.core.experiments import registry
from worldlab.core.planning.study_file import load_study
from worldlab.db.schema import VIEWS
from worldlab.db.sql import console

ROOT = Path(__file__).parents[1]
PAGES = {file: file.read_text() for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def test_the_views_page_has_every_column_of_every_view_and_no_other(database):
    page = PAGES[ROOT / "docs/views.md"]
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
    assert PAGES[ROOT / "docs/reference.md"] == reference.page(), "run `make reference`"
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


def test_the_tracking_page_works_line_by_line(db, cli):
    page = PAGES[ROOT / "docs/tracking.md"]
    exec(blocks(page, "python")[0], {})
    listed, table = (cli(*shlex.split(line)[1:]).out for line in blocks(page, "sh")[0].splitlines())
    assert listed.count("succeeded") == 3 and "(n=3)" in table


def test_the_page_on_media_and_files_works_line_by_line(db, cli):
    page = PAGES[ROOT / "docs/media.md"]
    for block in blocks(page, "python"):
        exec(block, names := {})
    assert Path("restored/last.pt").read_bytes() == names["latest"] == b"weights of epoch 2"
    assert len(ask(db, "SELECT 1 FROM v_media")) == 6


def test_every_command_in_the_manual_exists():
    known = dict(reference.commands())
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
    assert "Claims" in cli("experiments", name).out
    usual = registry.load(name)
    for experiment in filter(None, [usual, usual.in_your_world]):
        assert [key for key, _, meaning in documented(experiment.config) if not meaning] == []
        fields = experiment.config.model_fields
        needed = [("env", "Pendulum-v1")] * ("env" in fields)
        needed += [("invariant", "laws:energy")] * ("invariant" in fields)
        needed += [("model", "models:Mine")] * (name == "all")
        for preset in experiment.presets:
            assert load_study(name, preset=preset, settings=needed).configs


def test_every_public_name_imports_and_every_link_leads_somewhere():
    assert all(getattr(worldlab, name) for name in dir(worldlab))
    for file, text in PAGES.items():
        for link, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)", text):
            assert (file.parent / link).exists(), link
            headings = re.findall(r"^#+ (.*)", PAGES.get(file.parent / link, ""), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in ["", *slugs], (link, anchor)


@pytest.mark.slow
def test_the_manuals_queries_answer(full):
    assert all(ask(full, query) for query in blocks(MANUAL, "sql"))


@pytest.mark.slow
def test_the_lab_set_up_works_step_by_step():
    administrator, member = blocks(PAGES[ROOT / "docs/lab.md"], "sh")
    with closing(Postgres()) as server:
        logins = {"lab": PASSWORD, "worldlab_writer": "w", "worldlab_reader": "r"}
        Path("pgpass").write_text(
            "".join(f"*:*:*:{role}:{word}\n" for role, word in logins.items())
        )
        Path("pgpass").chmod(0o600)
        environment = os.environ | {
            "PATH": os.pathsep.join(
                [str(Path(sys.executable).parent), str(server.programs), os.environ["PATH"]]
            ),
            "PGHOST": "127.0.0.1",
            "PGPORT": str(server.port),
            "PGPASSFILE": str(Path("pgpass").resolve()),
        }
        passwords = {"WORLDLAB_WRITER_PASSWORD": "w", "WORLDLAB_READER_PASSWORD": "r"}
        call("sh", "-ec", administrator, env=environment | passwords | {"PGUSER": "lab"})
        call("sh", "-ec", member, env=environment)
        assert ask("worldlab-backup.db", "SELECT DISTINCT status FROM v_runs") == [("succeeded",)]

        for role, statement in (
            ("worldlab_reader", "DELETE FROM logs"),
            ("worldlab_writer", "DROP VIEW v_runs"),
        ):
            url = f"postgresql://{role}:{logins[role]}@127.0.0.1:{server.port}/worldlab"
            assert ask(url, "SELECT count(*) FROM v_runs") == [(3,)]
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("SET default_transaction_read_only = off")
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)


@pytest.mark.parametrize(
    "unit", sorted(ROOT.glob("examples/systemd/*")), ids=lambda unit: unit.name
)
def test_the_service_units_are_valid(cli, unit):
    text = unit.read_text().replace("/opt/worldlab/bin", str(Path(sys.executable).parent))
    Path(unit.name).write_text(text)
    assert call(program("systemd-analyze"), "verify", Path(unit.name).resolve()) == ""
    cli(*re.search("ExecStart=\\S+ (.*)", text)[1].split(), "--help")
