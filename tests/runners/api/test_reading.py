"""Tables and comparisons of tracked runs: what is kept apart, what is marked, and what is said."""

import math

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import seeds, track
from worldlab import InputError
from worldlab.runners.tracking import script

FULL = {"reads": "x", "supervision": [], "train_units": 10, "updates": 100, "parameters": 5862}
DESCRIBED = {"population": "held out", "options": {"dataset": "d"}}


@pytest.fixture
def lab(database):
    with worldlab.open() as opened:
        yield opened


def cells(table, *columns):
    return table.frame[list(columns)].to_numpy().tolist()


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        ({"denominator": "a"}, {"denominator": "b"}, "÷ b"),
        ({"population": "p"}, {"population": "q"}, "on q"),
        ({"budget": {}}, {"budget": {"oracle": True}}, "as an oracle"),
    ],
)
@pytest.mark.slow
def test_seeds_on_different_grounds_are_kept_apart_everywhere(cli, db, lab, usual, odd, words):
    seeds([0.5, 0.6], {"lr": 1}, **usual)
    track("s", {"lr": 1}, 2, results={"loss": 50}, better="lower", **odd)
    seeds([1, 1, 1], {"lr": 2}, **usual)
    wanted = [(0.55, 2), (1, 3), (50, 1)]
    assert ask(db, "SELECT mean, n_seeds FROM v_seed_summary ORDER BY mean") == wanted
    assert sorted(cells(lab.table("s"), "value", "n", "n_missing")) == [[*w, 0] for w in wanted]
    assert words in cli("table", "s").out
    assert sorted(cells(lab.compare("lr=1", "lr=2"), "a", "n")) == [[0.55, 2], [50, 1]]
    groups = Page("runs?group=true&column=loss").text("rows")
    assert "0.550 ± 0.071 (n=2)" in groups and f"50 (n=1) {words}" in groups


@pytest.mark.parametrize(
    ("pair", "labels"),
    [
        ((1, 1.0), ["1", "1.0"]),
        ((None, ""), ["null", '""']),
        ((1, "1"), ["1", '"1"']),
        ((True, "true"), ["true", '"true"']),
    ],
)
def test_settings_that_look_alike_are_different_cells_with_different_labels(cli, lab, pair, labels):
    seeds([10, 11, 12], {"lr": pair[0]})
    seeds([20, 21, 22], {"lr": pair[1]})
    assert sorted(cells(lab.table("s"), "value", "n", "lr")) == [
        [11, 3, labels[0]],
        [21, 3, labels[1]],
    ]
    assert lab.compare(*lab.runs().config_hash.unique()[::-1]).settings["lr"] == tuple(labels)


def test_a_curve_has_one_direction_and_none_until_someone_gives_it(cli, lab):
    for lr, peak in ((1, 1.01), (2, 99)):
        track("s", {"lr": lr}, 0, curves={"loss": [peak, 1 / lr]})
    for metric in ("max(loss)", "min(loss)", "last(loss)"):
        table = lab.table("s", metric)
        assert not table.frame["best"].any()
        assert "No best is marked for loss; --better gives the direction." in table.notes
    assert cells(lab.table("s", "max(loss)", better="lower"), "best") == [[True], [False]]
    assert cells(lab.table("s", "min(loss)", better={"loss": "higher"}), "best") == [
        [True],
        [False],
    ]
    assert "1.01 (n=1) *" in cli("table", "s", "--metric=max(loss)", "--better=loss=lower").out
    assert "1.01 (n=1) ★" in Page("tables?metric=max(loss)&better=lower").text("table")
    assert "did you mean 'lower'" in cli("table", "s", "--better=lowr", status=2).err

    for lr, peak in ((1, 1.01), (2, 99)):
        track("t", {"lr": lr}, 0, curves={"loss": [peak]}, results={"loss": 1}, better="lower")
    assert cells(lab.table("t", "max(loss)"), "best") == [[True], [False]]


def test_runs_that_disagree_on_a_direction_have_no_best(lab):
    seeds([1], {"lr": 1}, better="lower")
    seeds([2], {"lr": 2}, better="higher")
    assert not lab.table("s").frame["best"].any()


def test_a_pool_with_a_config_that_wholly_failed_has_no_mean_and_says_why(cli, lab):
    seeds([1.0, 1.1, 1.2], {"task": "a"})
    seeds([0, 0, 0], {"task": "b"}, status="failed")
    table = lab.table("s", pool="task")
    assert math.isnan(float(table.frame["value"].astype(float)[0]))
    assert cells(table, "n", "n_failed") == [[0, 3]]
    said = cli("table", "s", "--pool=task").out
    assert all(
        words in said
        for words in ("none (n=0, 3 failed)", "task=b: 3 seeds failed", "A cell has no mean where")
    )


def test_cells_that_pool_different_configs_say_so(lab):
    for model, task in ("aa", "ab", "ba"):
        seeds([1.0], {"model": model, "task": task})
    said = "Not every cell averages over the same values of task."
    assert said in lab.table("s", pool="task").notes


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.slow
def test_a_nested_seed_makes_one_cell(lab, given):
    for lr in (1, 2):
        for seed in range(3):
            config = {"lr": lr, "train": {"seed": seed}}
            track("s", config, seed if given else None, results={"loss": lr + seed**2})
    for options in ({}, {"pool": "train.seed"}):
        table = lab.table("s", **options)
        assert cells(table, "lr", "n", "n_missing") == [[1, 3, 0], [2, 3, 0]]
        assert table.frame["value"].tolist() == pytest.approx([8 / 3, 11 / 3])
        assert any("differ only in train.seed" in note for note in table.notes)
    assert cells(lab.compare("lr=1", "lr=2"), "n", "difference") == [[3, pytest.approx(-1)]]
    assert len(lab.table("s", rows="train.seed").frame) == 6
    assert "2.67 [" in Page("compare").text("comparison")
    assert "Each value of train.seed belongs to one seed" in Page("runs?group=true").text()


def test_another_setting_that_follows_the_seed_is_noticed_and_can_be_set_aside(cli, lab):
    for lr in (1, 2):
        for seed in range(3):
            config = {"lr": lr, "out": f"runs/{lr}/{seed}"}
            track("s", config, seed, results={"loss": lr + seed}, better="lower")
    table = lab.table("s")
    assert (len(table.frame), table.frame["best"].any()) == (6, False)
    assert any(note.endswith("If they are repeats, add --pool out.") for note in table.notes)
    assert cells(lab.table("s", pool="out"), "value", "n", "best") == [[2, 3, True], [3, 3, False]]
    assert "add --pool out" in cli("compare", "lr=1", "lr=2", status=2).err
    assert cells(lab.compare("lr=1", "lr=2", pool="out"), "n", "difference") == [[3, -1]]


def test_a_seed_setting_that_does_not_follow_the_runs_seed_is_a_setting_like_any_other(lab):
    for data_seed in (0, 1):
        seeds([1, 2], {"data": {"seed": data_seed}})
    assert cells(lab.table("s"), "data.seed", "n") == [[0, 2], [1, 2]]
    for seed, lr in enumerate([0.1, 0.2]):  # a search that gives each trial a seed of its own
        track("search", {"lr": lr}, seed, results={"loss": lr}, better="lower")
    assert cells(lab.table("search"), "best") == [[True], [False]]


def test_a_study_with_only_curves_is_shown_or_named_as_left_out(lab):
    seeds([1, 2], study="results")
    track("curves", seed=0, curves={"err": [5, 3]})
    both = ["results", "curves"]
    assert cells(lab.table(both), "study", "metric", "value") == [
        ["curves", "last(err)", 3],
        ["results", "loss", 1.5],
    ]
    assert "Left out, with no such result: the study curves." in lab.table(both, "loss").notes


def test_seeds_from_two_commits_get_a_note_in_tables_and_comparisons(lab, monkeypatch):
    commits = ["aaaaaaaa", "bbbbbbbb"]
    for commit, group in zip(commits, ([100, 101], [3]), strict=True):
        monkeypatch.setattr(script, "commit", lambda commit=commit: (commit * 5, False))
        for seed in group:
            track("s", {"lr": 1}, seed, results={"loss": seed})
    track("s", {"lr": 2}, 3, results={"loss": 1})
    said = f"lr=1: its seeds come from 2 git commits ({commits[0]}: 100, 101; {commits[1]}: 3)."
    assert said in lab.table("s").notes and said in lab.compare("lr=1", "lr=2").notes
    assert said in Page("runs?group=true").text()
    one = lab.table("s", where=f"git_commit = {commits[0]}")
    assert cells(one, "value", "n") == [[100.5, 2]] and "commits" not in " ".join(one.notes)


@pytest.mark.both_databases
def test_a_short_name_sorts_and_filters_when_no_run_has_two_methods(cli, lab):
    for method, value in (("gru", 3), ("rnn", 1), ("gru", 2)):
        track("s", {"v": value}, 0, results={"mse": value}, method=method)
    for limit in (None, 2):
        assert lab.runs(sort="mse", limit=limit).v.tolist() == [1, 2, 3][:limit]
    assert lab.runs(where="mse < 2.5", sort="-mse").v.tolist() == [2, 1]
    listed = cli("runs", "--sort=mse", "--format=csv").out.splitlines()
    assert [line.rpartition(",")[2] for line in listed] == ["mse", "1.0", "2.0", "3.0"]
    assert Page("runs?group=true&sort=mse").table("rows")["config.v"].tolist() == [1, 2, 3]
    with worldlab.track("s") as run:
        run.result("mse", 1, method="gru")
        run.result("mse", 1, method="rnn")
    with pytest.raises(InputError, match="could be mse:gru, mse:rnn"):
        lab.runs(sort="mse")


def test_a_mean_is_printed_inside_its_interval_and_ties_go_by_what_is_printed(cli, lab):
    seeds([0.99960, 0.99961, 0.99962], {"lr": 1}, better="higher")
    seeds([0.99950, 0.99951, 0.99952], {"lr": 2}, better="higher")
    said = cli("table", "s").out
    assert "0.99961 [0.99959, 0.99963] (n=3) *" in said
    assert cells(lab.table("s"), "best") == [[True], [False]]
    assert "0.99961 ± 1.0e-05" in cli("table", "s", "--spread=sd").out


@pytest.mark.slow
def test_fairness_says_what_is_the_same_what_differs_and_what_was_never_recorded(cli, db, lab):
    for epochs in (1, 100):
        seeds([1, 2], {"epochs": epochs}, budget={"reads": "x"})
    seeds([1, 2], {"epochs": 5}, budget={"updates": 5})
    seeds([1, 2], {"epochs": 6}, budget={"reads": [], "updates": 6})
    said = cli("compare", "epochs=1", "epochs=100").out
    assert all(
        words in said
        for words in (
            "\nFairness unknown\n",
            "The same: denominators, channels read at test time.",
            "channels supervised on, training units, updates, parameters.",
            "epochs: 1 against 100",
        )
    )
    stated = "SELECT DISTINCT reads, supervision FROM v_budgets WHERE updates > 0"
    assert set(ask(db, stated)) == {(None, None), ("", None)}
    found = lab.compare("epochs=5", "epochs=6")
    assert (found.fairness, found.unfair[0]) == (
        "unfair",
        "Updates differ: 5 (epochs=5); 6 (epochs=6).",
    )
    assert "Never recorded for epochs=5: channels read at test time." in found.unfair
    assert "none (epochs=6)" in lab.compare("epochs=1", "epochs=6").unfair[0]


@pytest.mark.slow
def test_no_budget_is_unknown_and_a_small_difference_in_size_is_only_a_note(cli, lab):
    for size in (5862, 6252, 60_000):
        seeds([1, 2], {"size": size}, budget=FULL | {"parameters": size}, **DESCRIBED)
    seeds([1, 2], {"size": 0}, **DESCRIBED)
    close = lab.compare("size=5862", "size=6252")
    assert (close.fairness, close.unfair) == ("fair", [])
    assert "Parameters differ a little: 5,862 (size=5862); 6,252 (size=6252)." in close.notes
    assert lab.compare("size=5862", "size=60000").fairness == "unfair"
    said = cli("compare", "size=0", "size=5862").out
    assert "Fairness unknown" in said and "run.budget(" in said and "like for like" not in said
    ids = lab.runs(where="seed = 0").set_index("size").run_id
    for other, box in ((6252, "success"), (0, "info"), (60_000, "warning")):
        page = Page(f"compare?run={ids[5862]}&run={ids[other]}")
        boxes = [kind for kind in ("success", "info", "warning") if getattr(page.app, kind)]
        assert boxes == [box]


@pytest.mark.slow
def test_runs_with_results_only_for_their_units_are_shown(cli, lab):
    for lr, seed in ((1, 0), (1, 1), (2, 0), (2, 1)):
        with worldlab.track("s", {"lr": lr}, seed=seed) as run:
            for unit, value in zip("xyz", (1, 2, 6), strict=True):
                run.result("err", value * lr + seed, unit=unit)
    assert cells(lab.table("s"), "metric", "value", "n") == [
        ["mean(err)", 3.5, 2],
        ["mean(err)", 6.5, 2],
    ]
    assert cells(lab.compare("lr=1", "lr=2"), "difference", "n") == [[-3, 2]]
    assert cells(lab.compare("lr=1", "lr=2", by="unit"), "difference", "n") == [[-3, 3]]
    page = Page("compare")
    assert page.marks("units").set_index("unit")["value"].to_dict() == {"x": -1, "y": -2, "z": -6}
    assert "not succeeded" not in page.text()
