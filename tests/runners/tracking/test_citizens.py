"""A tracked run in the views, searches, tables, comparisons and merges."""

from pathlib import Path

import pytest
from scipy import stats

import worldlab
from tests.support.data import ask
from worldlab import InputError


def trial(study, value, seed=None, budget=None, tags=(), **config):
    with worldlab.track(study, config, seed=seed, tags=tags) as run:
        run.result("nmse", value, method="mine", better="lower")
        if budget:
            run.budget("mine", **budget)
    return run.id


def test_seeds_in_a_config_are_summarised_together_and_a_rerun_supersedes(db):
    for seed, value in [(0, 9.0), (0, 1.0), (1, 3.0)]:
        with worldlab.track("s", {"lr": 1, "seed": seed}) as run:
            run.result("nmse", value)
    assert ask(db, "SELECT n_seeds, mean FROM v_seed_summary") == [(2, 2)]
    assert worldlab.open().table("s").frame[["value", "n"]].values.tolist() == [[2, 2]]


@pytest.mark.slow
@pytest.mark.both_databases
def test_runs_without_seeds_each_count_and_are_compared_unpaired(db, cli):
    first, second = [1.0, 2.0, 4.0], [5.0, 9.0, 6.0, 7.5]
    ids = [trial("s", v, lr=lr) for lr, values in enumerate([first, second]) for v in values]
    worldlab.track("s", {"lr": 0}).finish("failed")
    assert ask(db, "SELECT n_seeds, n_failed FROM v_seed_summary ORDER BY mean") == [(3, 1), (4, 0)]
    lab = worldlab.open()
    assert lab.table("s").frame[["n", "n_failed"]].values.tolist() == [[3, 1], [4, 0]]
    found, expected = lab.compare("lr=0", "lr=1"), stats.ttest_ind(first, second, equal_var=False)
    assert found.frame.loc[0, ["low", "high", "p"]].tolist() == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue]
    )
    assert found.fairness == "unknown"
    assert lab.compare(ids[0], ids[3]).frame.difference.tolist() == [-4]
    cli("report", "s")
    cli("db", "check")


def test_a_budget_is_declared_and_still_checked_for_fairness(db):
    trial("s", 1, 0, {"reads": ["audio", "accel"]}, lr=1)
    trial("s", 2, 0, {"reads": "true_state", "oracle": True}, lr=2)
    assert ask(db, "SELECT reads, oracle, enforced FROM v_budgets ORDER BY reads") == [
        ("accel, audio", 0, 0),
        ("true_state", 1, 0),
    ]
    found = worldlab.open().compare("lr=1", "lr=2")
    assert "Channels read at test time differ: accel, audio (lr=1); true_state" in found.unfair[1]
    assert any("not enforced" in note for note in found.notes)


def test_curves_of_other_lengths_are_flagged(db):
    for steps in (2, 3):
        with worldlab.track("s", {"steps": steps}, seed=0) as run:
            run.log({"loss": 1}, steps)
    assert any("Last steps of the curves differ" in n for n in worldlab.open().table("s").notes)


@pytest.mark.both_databases
def test_runs_are_found_by_tag_owner_time_and_text(db, cli, monkeypatch):
    trial("s", 1, 0, tags=["base"], name="A and B", fast=True)
    monkeypatch.setenv("WORLDLAB_OWNER", "other")
    trial("t", 2, 1, tags={"gpu": "a100"}, name="100%", status=5)
    lab = worldlab.open()
    for where, studies in {
        "tag = base": ["s"],
        "tag = gpu=a100": ["t"],
        "tag != gpu": ["s"],
        "owner = other and nmse >= 2": ["t"],
        'name = "A and B"': ["s"],
        "name ~ %": ["t"],
        "fast = True": ["s"],
        "fast != true": ["t"],
        "config.status = 5.0": ["t"],
        "created_at > 2020-01-01 and archived = false": ["t", "s"],
    }.items():
        assert lab.runs(where=where).study.tolist() == studies, where
    assert lab.results(where="name ~ 100 and value > 0", metric="nmse").value.tolist() == [2]
    trial("u", 1, name=None)
    assert lab.runs(where={"name": None, "seed": None}).study.tolist() == ["u"]
    assert "gpu=a100" in cli("show", lab.runs(tag="gpu").run_id[0]).out
    for where, words in {
        "nmes < 1": "Unknown key",
        "nmse < low": "a number",
        "nmse": "Expected a filter",
        "status = done": "Unknown status",
    }.items():
        with pytest.raises(InputError, match=words):
            lab.runs(where=where)


def test_a_short_key_means_what_it_does_in_the_study_asked_for(db):
    for study, method in (("plain", ""), ("named", "mine"), ("other", "theirs")):
        with worldlab.track(study) as run:
            run.result("nmse", 1, method=method)
            run.log({"loss": 1}, method=method)
    for study in ("plain", "named", "other"):
        found = worldlab.open().runs(study, where="nmse < 2 and min(loss) < 2", sort="nmse")
        assert found.study.tolist() == [study]


def test_an_artifact_is_as_it_was_at_the_call(db, cli):
    with worldlab.track("s") as run:
        Path("w.txt").write_text("first" * 1_000_000)
        run.artifact("w.txt")
        Path("w.txt").write_text("second")
    assert worldlab.open().artifact(run.id, "w.txt") == b"first" * 1_000_000
    assert "script's own" in cli("reproduce", run.id, status=2).err


@pytest.mark.slow
def test_a_merge_follows_a_run_that_went_on(db, cli):
    with worldlab.track("s", tags="a", db="laptop.db") as run:
        run.log({"x": 1})
    cli("db", "merge", "laptop.db")
    with worldlab.track(resume=run.id, db="laptop.db") as run:
        run.log({"x": 2})
    assert "updated 1" in cli("db", "merge", "laptop.db").err
    assert "updated 0" in cli("db", "merge", "laptop.db").err
    assert worldlab.open().runs(tag="a", where="last(x) = 2").run_id.tolist() == [run.id]
    assert ask(db, "SELECT n_runs FROM studies") == [(1,)]
