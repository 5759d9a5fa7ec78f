"""Someone's own experiment, as they break it and edit it."""

import sys
from pathlib import Path

import pytest
from sqlalchemy import update

from tests.support.app import Page
from tests.support.data import ask
from worldlab.core.experiments import registry
from worldlab.db.schema import runs

PLUGIN = """
import worldlab
from edited_helper import VALUE

def run(config, context):
    context.channels.grant("m")
    yield worldlab.Result(method="m", metric="x", value=VALUE, n=1, population="p")

EXPERIMENT = worldlab.Experiment(
    name="edited", question="?", config=worldlab.Config, run=run,
    metrics=[worldlab.Metric("x", "")],
    claims=[
        worldlab.Claim("It divides", lambda run: worldlab.Finding(1 / 0 > 0, {})),
        worldlab.Claim("It is there", lambda run: worldlab.Finding(run.value("m", "x") > 0, {})),
    ],
)
"""


@pytest.fixture
def install(monkeypatch):
    """Write the plugin with some value, and forget it as a new process would have."""
    Path("edited-1.dist-info").mkdir()
    Path("edited-1.dist-info/METADATA").write_text("Name: edited\nVersion: 1\n")
    entry = "[worldlab.experiments]\nedited = edited:EXPERIMENT\n"
    Path("edited-1.dist-info/entry_points.txt").write_text(entry)
    Path("edited.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def forget():
        registry._entries.cache_clear()
        registry.imported_code.cache_clear()
        for module in ("edited", "edited_helper"):
            sys.modules.pop(module, None)

    def write(value):
        Path("edited_helper.py").write_text(f"VALUE = {value}\n")
        forget()

    yield write
    forget()


@pytest.mark.slow
def test_a_claim_that_raises_spoils_only_itself(cli, install):
    install(1)
    for said in (cli("run", "edited").out, cli("claims", "edited").out, Page("overview").text()):
        assert "could not be judged: its code raised ZeroDivisionError" in said
        assert "holds" in said and "It is there" in said
    assert "It divides" in Page("run").text()


@pytest.mark.both_databases
@pytest.mark.slow
def test_runs_of_an_edited_experiment_are_never_silently_reused(cli, db, database, install):
    install(1)
    cli("run", "edited", "--seeds=0,1")
    said = cli("run", "edited", "--seeds=0,1").err
    assert "reused 2" in said and "code" not in said
    ((first,),) = ask(db, "SELECT run_id FROM v_runs WHERE seed = 0")

    install(2)
    said = cli("reproduce", first, status=1).out
    assert "The environment differs" in said and "experiment code" in said
    said = cli("run", "edited", "--seeds=0")
    assert "queued 1 run" in said.err and "code has changed since 1 run ran" in said.err
    summary = "SELECT n_seeds, mean FROM v_seed_summary ORDER BY mean"
    assert ask(db, summary) == [(2, 1), (1, 2)]
    cli("run", "edited", "--seeds=0,1")
    cli("run", "edited", "--seeds=0", "--force")
    assert ask(db, summary) == [(2, 1), (2, 2)]
    cli("retire", "edited")
    assert ask(db, summary) == [(2, 2)]
    assert "versions" not in cli("table", "edited").out

    with database.write() as connection:  # as an earlier release stored them
        connection.execute(update(runs).values(versions="{}"))
    assert "It is not known what code 1 reused run ran" in cli("submit", "edited").err
