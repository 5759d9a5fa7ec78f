import csv
import json
import math

import numpy as np
import pytest
from scipy import stats

import worldlab
from tests.support.data import ask, result, store
from worldlab.core.contract.budget import Budget


@pytest.fixture
def lab(database):
    with worldlab.open() as opened:
        yield opened


def fill(database, values, **options):
    """A run for each seed; `values` maps a method to its value in each."""
    for seed, each in enumerate(zip(*values.values(), strict=True)):
        results = [result(value, method=method) for method, value in zip(values, each, strict=True)]
        store(database, results, seed, **options)


def test_two_configs_one_failed_seed_and_a_group_of_one(cli, database, lab):
    fill(database, {"m": [1.0, 2.0, 4.0]}, config={"lr": 10})
    fill(database, {"m": [5.0, 7.0]}, config={"lr": 2})
    store(database, [], 2, status="failed", config={"lr": 2})
    fill(database, {"m": [9.0]}, config={"lr": 1e-5})
    store(database, [], 0, status="failed", config={"lr": 3})
    table = lab.table("s")
    assert table.frame[["lr", "n", "n_failed", "best"]].to_numpy().tolist() == [
        [1e-5, 1, 0, False],
        [2, 2, 1, False],
        [10, 3, 0, True],
    ]
    assert table.frame.loc[2, ["low", "high"]].tolist() == pytest.approx(
        stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
    )
    assert table.frame.loc[0, ["low", "high", "spread"]].isna().all()
    text = cli("table", "s", "--spread", "se").out
    assert all(
        part in text
        for part in (
            "9 (n=1)",
            "6 ± 1.0 (n=2, 1 failed)",
            "2.33 ± 0.88 (n=3) *",
            "lr=3: 1 seed failed (0).",
        )
    )


def test_configs_are_averaged_only_when_pooled_and_then_seed_by_seed(database, lab):
    fill(database, {"m": [1.0, 2.0, 9.0]}, config={"lr": 1})
    fill(database, {"m": [3.0, 6.0]}, config={"lr": 2})
    assert lab.table("s", rows="method", columns="metric").frame["value"].tolist() == [4, 4.5]
    (pooled,) = lab.table("s", pool="lr", spread="sd").frame.itertuples()
    assert (pooled.value, pooled.spread, pooled.n, pooled.n_missing) == (
        3,
        pytest.approx(2**0.5),
        2,
        1,
    )
    assert lab.table("s", where={"lr": "2.0", "seed": [0]}).frame["value"].tolist() == [3]


def test_pooling_one_setting_does_not_pool_another_that_moves_with_it(database, lab):
    fill(database, {"m": [1.0]}, config={"lr": 1, "width": 8})
    fill(database, {"m": [3.0]}, config={"lr": 2, "width": 16})
    assert lab.table("s", pool="lr").frame["value"].tolist() == [1, 3]
    assert lab.table("s", pool=["lr", "width"]).frame["value"].tolist() == [2]


def test_units_without_a_partner_are_counted(database, lab):
    store(
        database,
        [
            result(1.0, method=m, unit=u)
            for m, units in (("a", "xyz"), ("b", "xy"))
            for u in [None, *units]
        ],
    )
    assert "Left out, for want of a partner: 1 unit." in lab.compare("a", "b", by="unit").notes


@pytest.mark.slow
def test_the_best_follows_the_direction_with_ties_and_never_an_oracle_or_a_divergence(
    cli, database, lab
):
    values = {
        "a": [0.5001, 0.5001],
        "b": [0.4, 0.6],
        "c": [0.7, 0.7],
        "peek": [0.0, 0.0],
        "wild": [0.01, math.nan],
    }
    fill(database, values, budgets=[Budget("peek", {"truth"}, oracle=True)])
    for layout in ({}, {"columns": "method", "rows": "metric"}):
        assert lab.table("s", **layout).frame.query("best")["method"].tolist() == ["a", "b"]
    assert lab.table("s", digits=5).frame.query("best")["method"].tolist() == ["b"]
    text = lab.table("s").to_markdown()
    assert all(
        part in text
        for part in ("peek (oracle)", "diverged (n=2, 1 not finite)", "**0.500 (n=2)**")
    )
    cli("run", "toy", "--set", "scale=2")
    cli("run", "toy")
    assert lab.table("toy").frame.query("best")["scale"].tolist() == [2]


def test_numbers_on_different_populations_are_flagged_and_not_ranked(database, lab):
    store(database, [result(1.0, method="a"), result(2.0, method="b", population="q")])
    table = lab.table("s")
    assert not table.frame["best"].any()
    assert "Populations differ: p (a); q (b)." in table.notes


@pytest.mark.slow
def test_every_format_keeps_text_as_text_and_the_notes(cli, database):
    fill(
        database,
        {"=1+1": [1.0, 2.0], "b": [3.0, 4.0]},
        budgets=[Budget("b", {"more"}), Budget("=1+1")],
    )
    row, _ = csv.DictReader(cli("table", "s", "--format", "csv").out.splitlines())
    assert (row["method"], row["value"]) == ("'=1+1", "1.5")
    assert json.loads(cli("table", "s", "--format", "json").out)[0]["method"] == "=1+1"
    for form in ("table", "csv", "json", "markdown", "latex"):
        for command in (["table", "s"], ["compare", "=1+1", "b"]):
            assert "Channels read at test time differ" in cli(*command, "--format", form).out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("table t", "Unknown study 't'"),
        ("table s --metric los", "did you mean 'loss'"),
        ("table s --where lrr=1", "did you mean 'lr'"),
        ("table s --where lr=7", "choose from 1, 2"),
        ("table s --where lr", "KEY=VALUE"),
        ("table s --rows lr --columns lr", "name a key once"),
        ("table s --pool metric", "Only configs can be pooled"),
        ("table s --stat iqm --spread ci", "use bootstrap"),
        ("compare m m", "two different"),
        ("compare m nobody", "Unknown run, config, study or method"),
        ("compare s lr=1", "covers 2 configs; narrow it to one of [lr=1], [lr=2]"),
        ("compare lr=1 lr=2 --by unit", "no results for single units"),
        ("claims t", "Unknown study"),
        ("report t", "Unknown study"),
    ],
)
def test_a_mistake_gets_a_sentence(cli, database, arguments, complaint):
    for lr in (1, 2):
        fill(database, {"m": [1.0]}, config={"lr": lr})
    assert complaint in cli(*arguments.split(), status=2).err


def test_configs_are_compared_seed_by_seed(database, lab):
    a, b = [1.0, 12.0, 23.5, 99.0], [2.0, 14.0, 24.0]
    fill(database, {"m": a}, config={"lr": 1, "same": 0})
    fill(database, {"m": b}, config={"lr": 2, "same": 0})
    found = lab.compare("lr=1", "lr=2")
    (row,) = found.frame.itertuples()
    assert (row.n, row.p, row.p_better) == (3, 0.25, pytest.approx(6 / 9))
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(a[:3], b).confidence_interval())
    assert (found.settings["lr"], "same" in found.settings) == (("1", "2"), False)
    assert found.fairness == "unknown"
    assert "Left out, for want of a partner: seeds 3." in found.notes
    assert lab.compare(*found.settings["config"]).frame.equals(found.frame)


def test_twenty_surfaces_by_three_seeds_are_twenty_pairs(database, lab):
    values, runs = np.random.default_rng(0).normal(size=(3, 2, 20)), []
    for seed, by_method in enumerate(values):
        units = [
            result(v, method=m, unit=str(u))
            for m, each in zip("ab", by_method, strict=True)
            for u, v in enumerate(each)
        ]
        runs.append(
            store(database, [*units, result(0.0, method="a"), result(0.0, method="b")], seed).run_id
        )
    (row,) = lab.compare("a", "b", by="unit").frame.itertuples()
    assert row.n == 20
    assert (row.low, row.high) == pytest.approx(
        stats.ttest_rel(*values.mean(axis=0)).confidence_interval()
    )
    two_runs = lab.compare(runs[0][:8], runs[1]).frame
    assert two_runs["difference"].tolist() == pytest.approx((values[0] - values[1]).mean(axis=1))
    assert two_runs["p_holm"].min() == min(1, 2 * two_runs["p"].min())


def test_a_diverged_seed_leaves_no_difference(database, lab):
    fill(database, {"a": [1.0, math.inf, 1.0], "b": [2.0, 3.0, 4.0]})
    assert lab.compare("a", "b").frame[["difference", "low", "p", "p_better"]].isna().all(axis=None)


@pytest.mark.slow
def test_action_orders_supervision_and_two_denominators_are_flagged_unasked(cli):
    cli("run", "action-order", "--set", "updates=1")
    said = cli("compare", "shared-step", "whole-program").out
    assert (
        "supervised on differ: responses, states (shared-step); responses (whole-program)" in said
    )
    mixed = cli(
        "table",
        "action-order",
        "--metric",
        "nmse",
        "--metric",
        "zero_relative_mse",
        "--rows",
        "method,metric",
    ).out
    assert "One column mixes measures. Denominators differ" in mixed
    assert (
        "mixes"
        not in cli("table", "action-order", "--metric", "nmse", "--metric", "zero_relative_mse").out
    )
    claim = json.loads(cli("claims", "action-order", "--format", "json").out)[0]
    assert (claim["published"], "of 1 seed" in claim["evidence"]) == ("3 of 3 seeds", True)


@pytest.mark.slow
def test_reproduce_agrees_with_a_run_and_notices_a_change(cli, db, tmp_path):
    (tmp_path / "mine.py").write_text("VALUE = 1.0\n")
    cli("run", "toy", "--set", "code=mine:VALUE")
    ((run_id,),) = ask(db, "SELECT run_id FROM v_runs")
    assert "run this with --allow mine" in cli("reproduce", run_id, status=2).err
    assert (
        cli("reproduce", run_id, "--allow", "mine").out
        == "All 1 stored numbers came out the same.\nThe environment is the same.\n"
    )
    (tmp_path / "mine.py").write_text("VALUE = 1.001\n")
    said = cli("reproduce", run_id, "--allow", "mine", status=1).out
    assert all(part in said for part in ("toy · total · test", "1.001", "module mine", "note.txt"))
    cli("reproduce", run_id, "--allow", "mine", "--tolerance", "0.01")
    assert ask(db, "SELECT value FROM v_results") == [(1.0,)]
