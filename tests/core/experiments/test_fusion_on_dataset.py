"""`fusion` on a sensor dataset, against the closed form and against `sensor-consistency`."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support.data import perform, values, verdicts
from worldlab import Context
from worldlab.core.experiments.fusion.beliefs import combine, factor_of, of_another

DATA = {"dataset": "synthetic-haptic", "synthetic": {"surfaces": 60}}


def test_two_regressions_fuse_to_the_posterior_given_both_sensors():
    rng = np.random.default_rng(0)
    gains, seen = rng.normal(size=(2, 4, 3)), rng.normal(size=(2, 5, 4))

    def posterior(gain, records):
        covariance = np.linalg.inv(np.eye(3) + gain.T @ gain)
        return records @ gain @ covariance, covariance

    alone = [posterior(*each) for each in zip(gains, seen, strict=True)]
    factors = [factor_of(*each) for each in alone]
    assert combine(factors[:1]).mean.numpy() == pytest.approx(alone[0][0])
    mean, covariance = posterior(np.vstack(gains), np.hstack(seen))
    fused = combine(factors)
    assert fused.mean.numpy() == pytest.approx(mean)
    assert (fused.root[0] @ fused.root[0].T).numpy() == pytest.approx(np.linalg.inv(covariance))


def test_a_sensor_that_knows_nothing_changes_next_to_nothing():
    sharp = factor_of(np.array([[1.0]]), np.array([[0.1]]))
    blind = factor_of(np.array([[0.0]]), np.array([[1.7]]))
    assert combine([sharp, blind]).mean.item() == pytest.approx(1, abs=2e-3)


def test_a_diverged_compiler_gives_nan():
    assert combine([factor_of(np.ones((2, 2)), np.full((2, 2), np.nan))]).mean.isnan().all()


def test_no_entity_keeps_its_own_record_in_the_control():
    order = of_another(7, np.random.default_rng(0))
    assert sorted(order) == list(range(7)) and not (order == np.arange(7)).any()


@pytest.mark.parametrize("belief", ["diagonal", "full"])
def test_each_sensor_alone_is_a_branch_of_sensor_consistency_and_fusing_helps(belief):
    outcome = perform("fusion", **DATA, belief=belief)
    found, branches = values(outcome), values(perform("sensor-consistency", **DATA, resamples=100))
    errors = {method: value for (method, metric, _), value in found.items() if metric == "nmmse"}
    assert errors["audio"] == branches["audio", "nmmse", "A"]
    assert errors["accel"] == branches["accel", "nmmse", "B"]
    assert errors["oracle"] == branches["oracle", "nmmse", ""]
    assert errors["averaged"] < (errors["audio"] + errors["accel"]) / 2
    assert errors["oracle"] < errors["fused"] < errors["audio"] < errors["population"] == 1
    assert errors["one-compiler"] < errors["audio"]
    assert verdicts(outcome)["Fused beats the mismatched control"] == "holds"

    reads = {budget.method: budget.reads for budget in outcome.budgets}
    assert reads["audio"] == {"audio/panel_a"}
    assert reads["fused"] == reads["one-compiler"] == {"audio/panel_a", "accel/panel_b"}
    assert {budget.method for budget in outcome.budgets if budget.oracle} == {"oracle"}


@pytest.mark.slow
def test_networks_can_take_the_place_of_the_linear_maps():
    networks = {"executor": "neural", "compiler": "set-encoder", "updates": 60, "width": 16}
    outcome = perform("fusion", **DATA, **networks)
    updates = {budget.method: budget.updates for budget in outcome.budgets}
    assert (updates["audio"], updates["one-compiler"], updates["fused"]) == (120, 120, 180)
    assert values(outcome)["fused", "nmmse", ""] < 1


def test_a_users_compiler_is_fused_as_ours_is():
    nearest = runpy.run_path(str(Path(__file__).parents[3] / "examples/compiler.py"))["Nearest"]
    model = {"object": "__object__:mine", "name": "mine", "train": True}
    outcome = perform("fusion", context=Context(0, model=nearest()), **DATA, model=model)
    found = values(outcome)
    assert found["mine", "nmmse", ""] < found["mine/audio", "nmmse", ""] < 1
    assert "mine predicts better from both sensors than from either" in verdicts(outcome)
