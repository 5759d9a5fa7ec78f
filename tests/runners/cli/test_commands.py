import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import ask, write_dataset
from tests.support.programs import PASSWORD, free_port

COUNT = "SELECT count(*) FROM v_runs"


def refused(cli, *arguments):
    said = cli(*arguments, status=2)
    assert (said.out, said.err.count("\n")) == ("", 1), said.err
    return said.err


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_study_from_tables_to_sql(cli, db, tmp_path):
    assert "added: 20 entities × 3 conditions" in cli("data", "add", write_dataset(tmp_path)).err
    assert "unchanged" in cli("data", "add", tmp_path).err
    assert "things" in cli("data", "list").out
    summary = cli("run", "study.toml").out
    assert (
        summary.index(" gap ") < summary.index("within_group_gap") < summary.index("median_ratio")
    )
    assert "synthetic" not in summary

    again = cli("run", "study.toml")
    assert ("reused 2" in again.err, again.out, ask(db, COUNT)) == (True, summary, [(2,)])
    runs = json.loads(cli("runs", "--format", "json").out)
    assert [run["seed"] for run in runs] == [1, 0]
    assert "sound/panel_a, sound/panel_b" in cli("show", runs[0]["run_id"][:8]).out
    gap = "SELECT mean FROM v_seed_summary WHERE metric = 'gap' AND method = 'cross-sensor'"
    assert float(cli("sql", gap, "--format", "csv").out.split()[1]) > 10
    assert "cut at 1 rows" in cli("sql", gap, "--limit", 1).err


@pytest.mark.slow
def test_changed_data_makes_new_runs_and_queued_ones_keep_their_version(cli, db, tmp_path):
    cli("data", "add", write_dataset(tmp_path))
    cli("submit", "study.toml")
    assert "updated" in cli("data", "add", write_dataset(tmp_path, entities=25)).err
    cli("submit", "study.toml")
    cli("worker", "--until-empty")
    assert ask(db, "SELECT n FROM v_results WHERE method = 'oracle' ORDER BY n") == [
        (4,),
        (4,),
        (5,),
        (5,),
    ]


def test_adding_to_someone_elses_study_says_so(cli, monkeypatch):
    monkeypatch.setenv("WORLDLAB_OWNER", "first")
    assert "began" not in cli("submit", "toy").err
    monkeypatch.setenv("WORLDLAB_OWNER", "second")
    assert "first began this study" in cli("submit", "toy", "--seeds", "1").err


@pytest.mark.slow
def test_synthetic_data_is_marked(cli):
    assert "(synthetic)" in cli("run", "sensor-consistency", "--set", "resamples=100").out
    assert "(synthetic)" in cli("runs").out
    assert ask(None, "SELECT DISTINCT synthetic FROM v_seed_summary") == [(1,)]
    said = cli("submit", "sensor-consistency", "--preset=paper", "--seeds=0").err
    assert "on synthetic data, since cluster-haptic has not been added" in said


def test_names_are_text_in_the_terminal(cli):
    cli("submit", "toy", "--study", "[bold]x[/red]:smile:\x1b[2J")
    assert "[bold]x[/red]:smile:\ufffd[2J" in cli("runs").out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--set rnak=3", "did you mean 'rank'"),
        ("--set rank=three", "'rank' cannot take \"three\""),
        ("--set rank", "KEY=VALUE"),
        ('--set panel_b=["poke"]', "must not overlap, but both hold poke"),
        ('--set panel_b=["rub","tap"]', "at least one as a bridge"),
        ('--set panel_b=["rubb"]', "did you mean 'rub'"),
        ('--set sensors=["sound","tuch"]', "did you mean 'touch'"),
        ('--set sensors=["sound","sound"]', "two different sensors"),
        ("--set target=smell", "choose from sound, touch"),
        ("--set test_entities=15", "Too few entities"),
        ("--set rank=5", "only 4 values"),
        ("--set fit_repeats=[0] --set score_repeats=[0]", "must not overlap"),
        ("--set fit_repeats=[7]", "no repeat 7"),
        ("--set dataset=thing", "did you mean 'things'"),
        ("--preset papr", "did you mean 'paper'"),
        ("--seeds 0,x", "such as 0,1,2"),
        ("--device gpu", "auto, cpu, cuda"),
        ("--device cuda:99", "Cannot use --device cuda:99"),
        ("--jobs 0", "--jobs"),
    ],
)
def test_a_mistake_gets_one_sentence_and_queues_nothing(cli, tmp_path, arguments, complaint):
    cli("data", "add", write_dataset(tmp_path))
    assert complaint in refused(cli, "run", "study.toml", *arguments.split())
    assert ask(None, COUNT) == [(0,)]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run sensor-consistancy", "did you mean 'sensor-consistency'"),
        ("run sensor-consistency --set dataset=mine", "worldlab data add"),
        ("run absent.toml", "Cannot read absent.toml"),
        ("run toy --set code=absent:x", "Cannot find the source"),
        ("data add absent.toml", "Cannot read"),
        ("runs", "no worldlab database"),
        ("show abc", "no worldlab database"),
        ("sql select", "no worldlab database"),
        ("runs --db no/such/folder.db", "does not exist"),
        ("runs --db .", "is a folder"),
    ],
)
def test_a_refused_command_creates_no_database(cli, tmp_path, arguments, complaint):
    assert complaint in refused(cli, *arguments.split())
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_database_is_refused_untouched(cli):
    Path("notes.db").write_text("my notes\n" * 100)
    assert "not a database" in refused(cli, "run", "toy", "--db", "notes.db")
    assert Path("notes.db").read_text() == "my notes\n" * 100


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://lab:{pw}@127.0.0.1:{port}/x",
        "postgres://lab@127.0.0.1:{port}/x?password={pw}",
        "postgresql://lab:a@{pw}@127.0.0.1:{port}/x",
        "postgresql://lab:{pw}/x",
        "postgresql:/lab:{pw}@127.0.0.1/x",
        "host=127.0.0.1 password={pw}",
        "mysql://lab:{pw}@127.0.0.1:{port}/x",
    ],
)
def test_an_unreachable_database_never_shows_its_password(cli, tmp_path, url):
    assert PASSWORD not in refused(
        cli, "run", "toy", "--db", url.format(pw=PASSWORD, port=free_port())
    )
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_password_or_a_misplaced_url_is_not_repeated(cli, postgres):
    url = postgres.url("postgres")
    said = refused(cli, "runs", "--db", url.replace(PASSWORD, "wr0ng"))
    assert "authentication failed" in said
    assert "wr0ng" not in said
    assert PASSWORD not in refused(cli, "runs", url) + refused(cli, "run", url)


@pytest.mark.both_databases
def test_an_unknown_run_or_study_is_refused(cli, db):
    cli("submit", "toy", "--seeds", ",".join(map(str, range(17))))
    starts = [run_id[0] for (run_id,) in ask(db, "SELECT run_id FROM v_runs")]
    assert "Several runs" in refused(cli, "show", max(starts, key=starts.count))
    assert "No run's id" in refused(cli, "logs", "%")
    assert "did you mean 'toy'" in refused(cli, "runs", "--study", "toys")


def test_help_and_import_load_no_heavy_library():
    heavy = {"torch", "pandas", "streamlit", "numpy"}
    code = f"import sys, worldlab.runners.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_no_built_in_tests_declaration_loads_torch_or_gymnasium():
    code = "import sys; from worldlab.core.experiments import registry as r\n"
    code += "for name in r.BUILT_IN: r.under(name)\n"
    code += "print({'torch', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
