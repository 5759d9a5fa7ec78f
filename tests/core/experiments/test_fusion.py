from functools import cache

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from tests.support.data import ask, perform, values
from worldlab import Bundle, Context, Evidence
from worldlab.core.contract.experiment import Upstream
from worldlab.core.experiments.fusion.beliefs import Factor, combine
from worldlab.core.replications.belief_fusion import pipeline

EXECUTOR = {"updates": 300, "methods": ["shared-step"], "shared_step": {"width": 32}}
SMALL = [
    "--set",
    "updates=2",
    "--set",
    "samples=2",
    "--set",
    "executor.shared_step.width=8",
    "--set",
    "executor.updates=2",
    "--set",
    "executor.system.levels=3",
]


@cache
def upstream():
    made = perform("action-order", **EXECUTOR)
    return Upstream(Evidence({}, made.results), made.artifacts)


def run(**settings):
    small = {"updates": 3, "samples": 4, "executor": EXECUTOR, "frozen": "shared-step"}
    return perform("fusion", context=Context(0, upstream=upstream()), **small | settings)


def factor(centre, precision):
    return Factor(torch.tensor([centre]).double(), torch.tensor(np.array([precision])).double())


def test_the_prior_is_counted_once():
    belief = combine([factor([2.0], [[3.0]]), factor([-1.0], [[4.0]])])
    assert (belief.mean.item(), belief.root.item() ** 2) == pytest.approx((2 / 8, 8))


def test_a_full_belief_matches_bayes_rule_on_a_grid():
    parts = [([1.0, 0.0], [[2.0, 1.5], [1.5, 2.0]]), ([0.0, -1.0], [[1.0, 0.0], [0.0, 5.0]])]
    belief = combine([factor(*part) for part in parts])
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 301)] * 2), axis=-1).reshape(-1, 2)
    density = multivariate_normal([0, 0]).pdf(grid)
    for centre, precision in parts:
        density *= multivariate_normal(centre, np.linalg.inv(precision)).pdf(grid)
    mean, covariance = np.average(grid, 0, density), np.cov(grid.T, aweights=density, ddof=0)
    assert belief.mean[0].numpy() == pytest.approx(mean)
    truth = [0.25, 0.5]
    assert belief.surprise(torch.tensor([truth])).item() == pytest.approx(
        -multivariate_normal(mean, covariance).logpdf(truth)
    )
    draws = belief.sample(torch.tensor(np.random.default_rng(0).normal(size=(100_000, 2))))
    assert np.cov(draws[:, 0].numpy().T) == pytest.approx(covariance, abs=0.005)


@pytest.mark.parametrize(("training", "unmoved"), [("separate", True), ("joint", False)])
@pytest.mark.slow
def test_only_joint_training_lets_one_sensor_shape_the_other(monkeypatch, training, unmoved):
    before = run(training=training)
    monkeypatch.setattr(
        pipeline, "hysteresis", lambda *_: np.random.default_rng(0).normal(size=(125, 24))
    )
    after = run(training=training)
    assert (values(after)["decay", "nmse", ""] == values(before)["decay", "nmse", ""]) == unmoved
    (budget,) = (each for each in after.budgets if each.method == "decay")
    assert (budget.reads, "hysteresis" not in budget.supervision) == ({"decay"}, unmoved)


@pytest.mark.slow
def test_changing_the_test_entities_changes_no_compiler(monkeypatch):
    before, decay = run(), pipeline.free_decay
    tested = np.isin(np.arange(125), np.random.default_rng(0).permutation(125)[100:])
    monkeypatch.setattr(pipeline, "free_decay", lambda *given: decay(*given) + tested[:, None])
    after = run()
    assert after.artifacts["compilers.safetensors"] == before.artifacts["compilers.safetensors"]
    assert values(after)["decay", "nmse", ""] != values(before)["decay", "nmse", ""]


@pytest.mark.slow
def test_the_oracle_is_the_frozen_executor_and_points_have_no_calibration():
    outcome = run(belief="point")
    found = values(outcome)
    assert found["oracle", "nmse", "AB"] == pytest.approx(
        upstream().evidence.value("shared-step", "nmse", "AB")
    )
    assert {method for method, metric, _ in found if metric == "coverage_90"} == {"prior"}
    truth = Bundle.from_bytes(outcome.artifacts["beliefs.safetensors"]).arrays["truth"]
    assert found["prior", "nll", ""] == pytest.approx(
        -multivariate_normal(np.zeros(3)).logpdf(truth).mean()
    )
    assert found["prior", "coverage_90", ""] == np.mean((truth**2).sum(axis=1) < 6.2514)


@pytest.mark.parametrize("told", [{}, {"frozen": "shared-step"}])
@pytest.mark.slow
def test_fusion_builds_on_shared_ode_unless_told_otherwise(told):
    executor = EXECUTOR | {"updates": 5, "methods": ["shared-step", "shared-ode"]}
    made = perform("action-order", **executor)
    context = Context(0, upstream=Upstream(Evidence({}, made.results), made.artifacts))
    fused = perform("fusion", context=context, updates=1, belief="point", executor=executor, **told)
    assert values(fused)["oracle", "nmse", "AB"] == pytest.approx(
        values(made)[told.get("frozen", "shared-ode"), "nmse", "AB"], rel=1e-5
    )


@pytest.mark.slow
def test_fusing_an_entitys_own_records_helps_and_anothers_does_not():
    found = values(run(updates=300), "dev")
    nll = {
        method: found[method, "nll", ""]
        for method in ("decay", "hysteresis", "fused", "mismatched", "prior")
    }
    assert nll["fused"] < min(nll["decay"], nll["hysteresis"])
    assert max(nll["decay"], nll["hysteresis"]) < nll["prior"] < nll["mismatched"]


@pytest.mark.slow
def test_one_executor_serves_a_sweep_and_a_weak_one_is_called_out(cli, db):
    summary = cli("run", "fusion", "--preset", "quick", "--seeds", "0", *SMALL, "--jobs", "2").out
    runs = ask(
        db,
        "SELECT experiment, count(*), count(DISTINCT upstream_run_id) FROM v_runs "
        "GROUP BY 1 ORDER BY 1",
    )
    assert runs == [("action-order", 1, 0), ("fusion", 3, 1)]
    assert "too short to judge The frozen executor passes the gate" in summary
    assert "too short to judge Diagonal" in summary
    alone = cli(
        "run",
        "fusion",
        "--study",
        "alone",
        *SMALL,
        "--preset=paper",
        "--seeds=0",
        "--set=belief=full",
        "--set=training=joint",
    ).out
    assert "the study has no run with belief" in alone
    assert ask(db, "SELECT count(*) FROM v_runs WHERE experiment = 'action-order'") == [(1,)]


@pytest.mark.slow
def test_a_diverged_executor_is_named_as_the_cause(cli):
    said = cli("run", "fusion", *SMALL, "--set", "executor.shared_ode.learning_rate=1e30", status=1)
    assert "executor that this run builds on has diverged" in said.err
