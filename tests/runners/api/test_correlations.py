"""One result against another over models: as a plot, and on the report card against planning."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

import worldlab
from tests.support.app import Page
from tests.support.environments import Pendulum
from worldlab import InputError

LOSS = [0.1, 0.3, 0.2, 0.5, 0.4, np.nan]
RETURN = [9.0, 8.0, 5.0, 6.0, 2.0, 1.0]
TINY = {"env": {"id": "Pendulum-v1", "episodes": 10, "steps": 10}, "windows": 4, "horizon": 4}
TINY |= {"learned.updates": 0}
PLANNER = {"candidates": 16, "elites": 4, "rounds": 2}


def drawn(chart):
    (rows,) = chart.to_dict()["datasets"].values()
    return rows


@pytest.fixture
def widths():
    """Two seeds of six configs, whose values lie on either side of their mean."""
    for width, (loss, gain) in enumerate(zip(LOSS, RETURN, strict=True)):
        for seed, off in enumerate([-0.5, 0.5]):
            with worldlab.track("s", {"width": width}, seed=seed) as run:
                run.result("loss", 0.0 if np.isnan(loss) and seed else loss + off, better="lower")
                run.result("return", gain + width * off, better="higher")
                run.log({"dev": float(width)}, step=1)
    with worldlab.track("s", {"width": 9}, seed=0) as run:
        run.result("return", 7.0, better="higher")
    return worldlab.open()


@pytest.mark.slow
def test_a_config_is_a_point_better_is_positive_and_a_diverged_one_ranks_last(widths, cli):
    chart = widths.plot("s", "return", x="loss")
    expected = spearmanr([0.1, 0.3, 0.2, 0.5, 0.4, 99], np.negative(RETURN)).statistic
    assert f"ρ = {expected:.2f} [" in chart.title.text and "6 models" in chart.title.text
    assert [row["y"] for row in drawn(chart)] == sorted(RETURN, reverse=True)
    (last,) = (row for row in drawn(chart) if row["diverged"])
    assert last["model"] == "width=5" and last["x_drawn"] > 0.5
    assert "Left out, with only one of the two results: width=9." in chart.notes

    # A curve has no direction, so the sign is that of the values.
    said = cli("plot", "s", "--metric=return", "--x=last(dev)", "--out=a.svg").out
    assert f"ρ = {spearmanr(range(6), RETURN).statistic:.2f} [" in Path("a.svg").read_text()
    assert "No direction is recorded for last(dev)" in said
    assert "ρ needs 5" in widths.plot("s", "return", x="loss", where="width < 4").title.text
    with pytest.raises(InputError, match=r"dev is a curve.*last\(dev\)"):
        widths.plot("s", "return", x="dev")


@pytest.mark.slow
def test_results_of_two_tests_meet_by_model_and_an_evaluation_meets_its_training_run():
    gains = {0: 3.0, 1: 1.0, 2: 2.0}
    for width, gain in gains.items():
        for seed in range(2):
            # A training run's `horizon` is not the test's.
            with worldlab.track("s", {"width": width, "horizon": 9 - width}, seed=seed) as run:
                run.log({"dev": width + seed}, step=1)
                for test in ("intervention", "open-loop")[: 2 if width else 1]:
                    run.evaluate(test, Pendulum(gain), config=TINY)
    lab = worldlab.open()
    rows = drawn(lab.plot("s", "effect_nmse", x="last(dev)"))
    assert [row["x"] for row in rows] == [1.5, 2.5, 0.5]
    assert [row["y"] for row in rows] == pytest.approx([0, 1, 4], abs=0.1)  # (gain − 1)²
    exact, doubled = drawn(chart := lab.plot("s", "effect_nmse", x="nmse"))
    assert exact["x"] < 1e-9 < doubled["x"] and "horizon=7" in doubled["model"]
    assert "only one of the two results: Pendulum (training.horizon=9)" in " ".join(chart.notes)

    for windows in (2, 3):
        worldlab.evaluate("open-loop", Pendulum(), config=TINY | {"windows": windows}, study="t")
    config = {"env": TINY["env"], "learned.updates": 0}
    worldlab.evaluate("probe", np.sin, name="Pendulum", config=config, study="t")
    with pytest.raises(InputError, match=r"one has several results of nmse.*--where"):
        lab.plot("t", "r2", x="nmse")
    assert len(drawn(lab.plot("t", "r2", x="nmse", where="windows = 2 or experiment = probe"))) == 1


@pytest.mark.slow
def test_a_card_of_five_models_sets_each_test_against_planning(cli, capsys):
    models = {f"gain {gain}": Pendulum(gain) for gain in (1, 1.5, 0.25, -1)}
    config = TINY | {"planning": PLANNER, "permanence.context": 50}
    worldlab.evaluate("all", models, config=config, seeds=[0], study="s")
    lab = worldlab.open()
    assert lab.correlations("s").empty and "predicts planning" not in capsys.readouterr().out
    worldlab.evaluate("all", Pendulum(np.nan), name="lost", config=config, seeds=[0], study="s")

    values = lab.card("s").pivot(index="model", columns="test", values="value").fillna(np.inf)
    found = lab.correlations("s").set_index("test")
    assert list(found.index) == ["open-loop", "intervention"]
    for test, row in found.iterrows():
        assert row.correlation == pytest.approx(spearmanr(values[test], values.planning).statistic)
        assert row.low < row.correlation <= row.high and row.models == 5
    shown = "ρ = {:.2f} [{:.2f}, {:.2f}]".format(*found.loc["open-loop", "correlation":"high"])
    assert shown in lab.plot("s", "goal_error", x="nmse").title.text
    assert shown in " ".join(cli("card", "s").out.split())
    page = Page("report-card")
    assert shown in page.text() and len(page.marks("correlation-0")) == 5
    assert "1: gain 1;" in page.text() and "diverged, and ranks last: lost." in page.text()
