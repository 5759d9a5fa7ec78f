"""Two different things never replace each other or share a cell, and only a finished run counts."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import worldlab
from tests.support.data import ask
from tests.support.tracking import commit_all, seeds, track
from worldlab.core.settings.source_digest import script_digest
from worldlab.runners.tracking import script
from worldlab.runners.tracking.watching import endings

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*so tables show both"),
    pytest.mark.both_databases,
]

SUMMARY = "SELECT variant, n_seeds, mean FROM v_seed_summary ORDER BY 1"
TRAIN = """import sys, worldlab
from schedule import STEPS
for seed in map(int, sys.argv[1:]):
    with worldlab.track("s", {"lr": 0.1}, seed=seed) as run:
        run.result("loss", 100 / STEPS + seed, better="lower")
"""


def cells(*keys, **asked):
    table = worldlab.open().table("s", **asked).frame
    return sorted(map(tuple, table[[*keys, "n", "value"]].to_numpy().tolist()))


@pytest.fixture
def code(monkeypatch):
    return lambda digest: monkeypatch.setattr(script, "code", lambda: digest)


def train(*chosen):
    command = [sys.executable, "-B", "train.py", *map(str, chosen)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


@pytest.mark.slow
def test_a_trial_of_edited_code_leaves_the_real_result_and_a_rerun_replaces_quietly(db):
    Path("train.py").write_text(TRAIN)
    Path("schedule.py").write_text("STEPS = 1000")
    assert train(0, 1, 2) == ""
    Path("notes.py").write_text("# no part of the training")
    commit_all()
    assert train(1) == ""
    assert ask(db, SUMMARY) == [("", 3, pytest.approx(1.1))]

    Path("schedule.py").write_text("STEPS = 5")
    assert "differs in its code, so tables show both" in train(0)
    found = sorted(ask(db, SUMMARY), key=lambda row: row[1])
    assert [row[1:] for row in found] == [(1, 20), (3, pytest.approx(1.1))]
    assert all(re.fullmatch(r"code=\w{8}", row[0]) for row in found)


def test_each_code_has_its_cell_and_a_number_that_could_mean_either_is_refused(db, code, cli):
    code("real")
    seeds([1, 2, 3])
    code("trial")
    seeds([70])
    assert cells("code") == [("real", 3, 2), ("trial", 1, 70)]
    assert cells(where="code=real") == [(3, 2)]
    assert ask(db, SUMMARY) == [("code=real", 3, 2), ("code=trial", 1, 70)]
    assert ask(db, "SELECT std FROM v_seed_summary WHERE n_seeds = 3") == [(1,)]
    assert sorted(worldlab.open().runs("s").variant) == ["code=real"] * 3 + ["code=trial"]

    number = '[numbers.loss]\nstudies = "s"\nmetric = "loss"\n'
    Path("paper.toml").write_text(number)
    assert "That is 2 numbers" in cli("report", "paper.toml", status=2).err
    Path("paper.toml").write_text(number + 'where = "code=real"')
    cli("report", "paper.toml")
    assert r"\mbox{2}" in Path("generated/numbers.tex").read_text()


def test_old_code_is_retired_only_once_the_new_has_every_seed(db, code, cli):
    code("old")
    seeds([1, 2, 3])
    seeds([9], {"other": 1})
    code("new")
    seeds([4, 5])
    assert "code new has not run seed 2" in cli("retire", "s").err
    assert len(ask(db, SUMMARY)) == 3
    track("s", None, 2, results={"loss": 6})
    assert "Archived 3 runs" in cli("retire", "s").err
    assert sorted(ask(db, SUMMARY)) == [("", 1, 9), ("", 3, 5)]
    assert cells(where="code=new") == [(3, 5)]


def test_seeds_of_different_code_and_names_are_averaged_while_none_is_there_twice(db, code):
    for seed in range(3):
        code(f"edit {seed}")
        track("s", None, seed, results={"loss": seed}, options={"name": f"gru-{seed}"})
    code("another script")
    track("s", None, 0, results={"accuracy": 7})
    assert sorted(ask(db, SUMMARY)) == [("", 1, 7), ("", 3, 1)]


def test_two_names_both_stand_and_a_seed_that_only_one_has_stays_with_it(db, code):
    code("first")
    seeds([1, 3], options={"name": "gru"})
    code("second")
    seeds([10, 20, 30], options={"name": "transformer"})
    track("s", None, 2, results={"loss": 5}, options={"name": "gru"})
    assert cells("name") == [("gru", 3, 3), ("transformer", 3, 20)]
    assert cells(where="name=gru") == [(3, 3)]
    compared = worldlab.open().compare("name=gru", "name=transformer", studies="s")
    assert compared.frame.difference.abs().tolist() == [17]


def test_groups_stay_apart_whatever_their_seeds_and_their_runs_names(db):
    for group, chosen in (("baseline", [0, 1]), ("ours", [1, 2]), ("later", [5])):
        for seed in chosen:
            options = {"tags": {"group": group}, "name": f"{group}-{seed}"}
            track("s", None, seed, results={"loss": seed}, options=options)
    assert cells("group") == [("baseline", 2, 0.5), ("later", 1, 5), ("ours", 2, 1.5)]


def test_runs_without_a_seed_are_averaged_only_if_nothing_tells_them_apart(db, code):
    for digest, name, value in (("a", "x", 1), ("a", "x", 3), ("b", "x", 70), ("a", "y", 5)):
        code(digest)
        track("s", results={"loss": value}, options={"name": name})
    parted = [("name=x, code=a", 2, 2), ("name=x, code=b", 1, 70), ("name=y", 1, 5)]
    assert ask(db, SUMMARY) == parted
    assert cells() == [(1, 5), (1, 70), (2, 2)]


def test_two_imported_files_have_a_cell_each(db, cli):
    for folder, value in (("ppo", 1), ("dqn", 2)):
        Path(folder).mkdir()
        Path(folder, "progress.csv").write_text(f"step,reward\n0,0\n10,{value}\n")
        cli(
            "import", "csv", f"{folder}/progress.csv", "--study=s", "--step=step", "--metric=reward"
        )
    assert [row[1:] for row in cells("source")] == [(1, 2), (1, 1)]


def test_what_differs_is_labelled_beside_the_settings_and_a_setting_of_its_name(db):
    seeds([1], {"name": "a"}, options={"name": "x"})
    seeds([2], {"name": "a"}, options={"name": "y"})
    seeds([3], {"name": "b"}, options={"name": "x"})
    assert [row[0] for row in cells("name")] == ["a", "a", "b"]
    assert cells(where="run.name=y") == [(1, 2)]


def test_curves_are_parted_as_results_are(db):
    for name, value in (("gru", 1), ("transformer", 2)):
        track("s", None, 0, curves={"loss": [value]}, options={"name": name})
    assert cells("name") == [("gru", 1, 1), ("transformer", 1, 2)]
    curves = worldlab.open().curves("s")
    assert dict(zip(curves["run.name"], curves.value, strict=True)) == {"gru": 1, "transformer": 2}
    assert ask(db, "SELECT count(*) FROM v_curve_summary WHERE replaced") == [(0,)]


def test_a_failure_is_counted_beside_its_own_kind_and_mended_code_supersedes_it(db, code):
    code("broken")
    track("s", None, 0, status="failed")
    code("mended")
    seeds([1, 2])
    assert ask(db, "SELECT n_seeds, n_failed FROM v_seed_summary") == [(2, 0)]
    assert ask(db, "SELECT count(*) FROM v_runs WHERE superseded") == [(1,)]
    seeds([5], options={"name": "other"})
    track("s", None, 1, status="failed", options={"name": "other"})
    assert ask(db, "SELECT n_seeds, n_failed FROM v_seed_summary ORDER BY 1") == [(1, 1), (2, 0)]


@pytest.mark.filterwarnings("ignore:.*could not be seen")
def test_a_run_whose_ending_is_unknown_is_counted_beside_the_mean_until_it_is_let_in(db, cli):
    seeds([0.01, 0.01])
    run = worldlab.track("s", seed=2)
    run.result("loss", 0.5, better="lower")
    run._end(endings.UNSEEN)
    assert "(n=2, 1 unfinished)" in cli("table", "s").out
    counts = "SELECT n_seeds, n_failed, n_unfinished FROM v_seed_summary"
    assert ask(db, counts) == [(2, 0, 1)]
    cli("edit", run.id, "--status", "succeeded")
    assert ask(db, counts) == [(3, 0, 0)]


def test_code_is_every_file_that_a_script_may_load_and_no_other():
    files = {
        "train.py": "import src\ndef main():\n    import lazy.inner, numpy",
        "src/__init__.py": "",
        "src/models/__init__.py": "",
        "src/models/by_name.py": "",
        "lazy/inner.py": "import unfinished",
        "unfinished.py": "def (",
        "plot.py": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    noticed = set()
    for name in files:
        before = script_digest([Path("train.py")])
        Path(name).write_text(Path(name).read_text() + "\n# edited")
        noticed |= {name} if script_digest([Path("train.py")]) != before else set()
    assert set(files) - noticed == {"plot.py"}
