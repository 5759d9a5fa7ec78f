"""Aggregates over tasks, and curves read at a step, from the command line and from Python."""

import json
from pathlib import Path

import pytest

import worldlab
from tests.support.tracking import seeds, track
from worldlab.core.basics.errors import InputError

# By NumPy and SciPy, with rliable's definitions: DreamerV3, then PPO.
ATARI = {
    "mean": (1.237976, 0.098464),
    "median": (0.433961, 0.018846),
    "iqm": (0.473942, 0.021230),
    "optimality-gap": (0.508947, 0.921511),
}


def scores(method, task, values, **how):
    config = {"task": task, "model": method, "length": len(task)}
    return seeds(values, config, metric="score", method=method, **{"better": "higher"} | how)


@pytest.fixture
def lab():
    scores("a", "x", [10, 30])
    scores("a", "yy", [1, 2, 3, 6])
    scores("b", "x", [0, 10])
    scores("b", "yy", [2, 2])
    Path("ends.csv").write_text("task,low,high\nx,0,20\nyy,1,5\n")
    return worldlab.open()


@pytest.mark.slow
def test_the_published_atari_scores_give_the_reference_values(db, cli, test_data):
    folder = test_data / "atari100k"
    roles = ["--method", "method", "--seed", "seed", "--setting", "task", "--metric", "score"]
    cli("import", "csv", folder / "scores.csv", "--study", "atari", *roles)
    over = ("--over", "task", "--normalise", folder / "reference.csv", "--format", "json")
    for stat, expected in ATARI.items():
        rows = json.loads(cli("table", "atari", *over, "--stat", stat).out)
        assert [row["value"] for row in rows] == pytest.approx(expected, abs=1e-6)
        assert [(row["n"], row["n_tasks"], row["best"]) for row in rows] == [
            (130, 26, True),
            (130, 26, False),
        ]
        if stat == "iqm":
            ends = [row[end] for row in rows for end in ("low", "high")]
            assert ends == pytest.approx([0.425, 0.528, 0.017, 0.026], abs=0.003)
    (row,) = json.loads(cli("compare", "dreamerv3", "ppo", *over).out)
    assert row["p_better"] == pytest.approx(0.973077, abs=1e-6)
    assert row["p_better_low"] < row["p_better"] < row["p_better_high"]


@pytest.mark.slow
def test_tasks_count_equally_whatever_their_seeds_and_other_settings(lab):
    table = lab.table("s", over="task", normalise="ends.csv", stat=["mean", "optimality-gap"])
    assert table.frame[["method", "stat", "value", "n", "best"]].values.tolist() == [
        ["a", "mean", (1 + 0.5) / 2, 6, True],
        ["a", "optimality-gap", (0.25 + 2.25 / 4) / 2, 6, True],
        ["b", "mean", 0.25, 4, False],
        ["b", "optimality-gap", 0.75, 4, False],
    ]
    assert "Tasks have 2 to 4 seeds, and each counts equally." in table.notes
    by_dict = lab.table("s", over="task", normalise={"x": (0, 20), "yy": (1, 5)})
    assert by_dict.frame.value.tolist() == [0.75, 0.25]


@pytest.mark.slow
def test_pool_keeps_its_numbers_and_points_to_over(lab):
    table = lab.table("s", pool=["task", "length"], where="method = a")
    assert table.frame.value.tolist() == [((10 + 1) / 2 + (30 + 2) / 2) / 2]
    assert "use --over task,length" in " ".join(table.notes)


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.slow
def test_a_task_that_one_method_lacks_leaves_it_no_value(lab, cli, failed):
    scores("a", "z", [1, 2])
    if failed:
        scores("b", "z", [1, 2], status="failed")
    table = lab.table("s", over="task")
    assert table.frame.value.isna().tolist() == [False, True]
    assert table.frame.n_tasks_missing.tolist() == [0, 1]
    for form in (table.to_markdown(), lab.table("s", over="task", notes="caption").to_latex()):
        assert "2 of 3 tasks" in form and "for want of a result on z" in form
    assert "b has no score · test on z" in cli("compare", "a", "b", "--over=task", status=2).err
    assert lab.table("s", over="task", where="task not in (z)").frame.value.tolist() == [11.5, 3.5]
    assert "b (" in repr(chart := lab.plot("s", "score", over="task").to_dict())
    assert "lacks 1 task" in repr(chart)


@pytest.mark.slow
def test_two_configs_of_a_method_on_one_task_are_never_mixed(lab):
    for task in ("x", "yy"):
        seeds([100], {"task": task, "model": "a", "lr": 1}, metric="score", method="a")
    assert sorted(lab.table("s", over="task", better="higher").frame.value) == [3.5, 11.5, 100]
    with pytest.raises(InputError, match="covers several configs"):
        lab.compare("a", "b", over="task", better="higher")


def test_a_comparison_over_tasks_follows_the_direction(lab):
    (row,) = lab.compare("a", "b", over="task").frame.itertuples()
    assert (row.a, row.b, row.p_better) == pytest.approx((11.5, 3.5, (3.5 / 4 + 5 / 8) / 2))
    assert lab.compare("a", "b", over="task", better="lower").frame.p_better[0] == pytest.approx(
        0.25
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task,low,high\nx,0,20\n", "no low and high for task = yy"),
        ("task,low,high\nx,0,20\nyy,1,1\n", "two different numbers"),
        ("task,low,high\nx,0,20\nyy,1,\n", "ends.csv"),
        ("task,low,high\nx,0,20\nx,0,9\nyy,1,5\n", "has an earlier row"),
        ('task,low,high\nx,0,"1,200"\nyy,1,5\n', "separator; save the table by itself, with"),
        ("task,low,high\n,0,20\n,1,5\n", "column 'task': the cell is empty"),
        ("task,low,high\nx y,0,20\nx\u00a0y,1,5\n", "has an earlier row"),
        ("task,low\nx,0\nyy,1\n", "high"),
        ("task,low,high\nx,0,20\nyy,5,1\n", "better end on some tasks"),
    ],
)
@pytest.mark.slow
def test_a_reference_that_cannot_scale_every_task_is_refused(lab, cli, text, cause):
    Path("ends.csv").write_text(text)
    assert cause in cli("table", "s", "--over=task", "--normalise=ends.csv", status=2).err


def test_a_references_units_and_totals_are_no_tasks(lab):
    rows = 'task,low,high\n,points,points\nx,0,20\nyy,1,5\nzz,0,"1,904.5"\nTotal,1,"1,929.5"\n'
    Path("ends.csv").write_text(rows)
    assert lab.table("s", over="task", normalise="ends.csv").frame.value.tolist() == [0.75, 0.25]
    scores("a", "Total", [1])
    with pytest.raises(worldlab.InputError, match="no low and high for task = Total"):
        lab.table("s", over="task", normalise="ends.csv")


@pytest.mark.both_databases
def test_a_curve_is_read_at_a_step_and_a_seed_that_stopped_short_is_missing(db, cli):
    for method, shift in (("a", 0), ("b", 1)):
        for seed, curve in enumerate([[9, 5, 3, 1], [7, 3, 1], [5, 1]]):
            curves = {"loss": [value + shift for value in curve]}
            track(config={"model": method}, seed=seed, method=method, curves=curves)
    metrics = ["at(loss, 1.5)", "mean(loss, 0..1)", "mean(loss, last 2)"]
    lab = worldlab.open()
    found = lab.table("s", metrics, where="method = a", better="lower").frame
    assert found[["value", "n", "n_missing"]].values.tolist() == [
        [3, 2, 1],
        [5, 3, 0],
        [7 / 3, 3, 0],
    ]
    assert lab.compare("a", "b", studies="s", metrics="at(loss, 1)").frame.difference[0] == -1
    assert "steps go from 0 to 3" in cli("table", "s", "--metric=at(loss, 4)", status=2).err
    assert "loss" in cli("table", "s", "--metric=at(los, 1)", status=2).err


@pytest.mark.both_databases
def test_a_studys_curves_come_with_seeds_and_settings_and_only_from_runs_that_count(db):
    first = track(config={"lr": 0.1, "step": 5}, seed=3, curves={"loss": [2, 1], "other": [0]})
    track(config={"lr": 0.2, "step": 5}, seed=4, curves={"loss": [7]})
    track(config={"lr": 0.2, "step": 5}, seed=5, curves={"loss": [8]}, status="failed")
    lab = worldlab.open()
    found = lab.curves("s", "loss")[["seed", "lr", "config.step", "step", "value"]]
    assert found.values.tolist() == [[3, 0.1, 5, 0, 2], [3, 0.1, 5, 1, 1], [4, 0.2, 5, 0, 7]]
    assert lab.curves("s", where="lr > 0.15").value.tolist() == [7]
    with pytest.raises(worldlab.InputError, match="A filter goes with a study"):
        lab.curves(first, where="lr > 0.15")
    assert list(lab.curves(first)) == ["run_id", "method", "name", "step", "value"]


def test_a_studys_whole_name_comes_before_the_start_of_an_id():
    run_id = track(curves={"loss": [1]})
    track(run_id[:8], curves={"loss": [2]})
    assert worldlab.open().curves(run_id[:8]).value.tolist() == [2]
    assert worldlab.open().curves(run_id).value.tolist() == [1]
