import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support.data import ask, perform, result, values
from worldlab import Bundle, Context, Evidence, InputError
from worldlab.core.contract.budget import Channels
from worldlab.core.models import training
from worldlab.core.replications.spring.config import METHODS
from worldlab.core.worlds.elastoplastic import System

SMALL = {
    "updates": 6,
    "shared_step": {"width": 16},
    "whole_program": {"width": 8, "memory": 4},
}


def run(context=None, **settings):
    return perform("action-order", context=context, **SMALL | settings)


usual = cache(run)


def predictions(outcome):
    return Bundle.from_bytes(outcome.artifacts["predictions.safetensors"]).arrays


@pytest.mark.slow
def test_changing_the_test_responses_changes_no_chart_weight_or_checkpoint(monkeypatch):
    before, simulate = usual(), System.simulate

    def altered(system, entities, *programs):
        noise = np.random.default_rng(0).normal
        pairs = zip(programs, simulate(system, entities, *programs), strict=True)
        return [noise(size=each.shape) if word in ("AB", "BA") else each for word, each in pairs]

    monkeypatch.setattr(System, "simulate", altered)
    after = run()
    changed = [name for name, data in before.artifacts.items() if after.artifacts[name] != data]
    assert (changed, len(before.artifacts)) == (["predictions.safetensors"], 6)
    assert values(after, "dev") == values(before, "dev")
    assert values(after)["shared-step", "nmse", ""] != values(before)["shared-step", "nmse", ""]


@pytest.mark.parametrize(
    "channel", ["states", "nearest_response", "mean_train_response", "parameters"]
)
@pytest.mark.slow
def test_scrambling_a_channel_moves_only_the_methods_that_declared_it(monkeypatch, channel):
    before, add, rng = usual(), Channels.add, np.random.default_rng(0)

    def scrambling(channels, name, splits, **options):
        noise = {split: rng.normal(size=array.shape) for split, array in splits.items()}
        add(channels, name, noise if name == channel else splits, **options)

    monkeypatch.setattr(Channels, "add", scrambling)
    after = predictions(run())
    moved = {
        name
        for name, array in predictions(before).items()
        if not np.array_equal(array, after[name])
    }
    assert moved == {b.method for b in before.budgets if channel in b.reads | b.supervision} - {
        "simulator"
    }


@pytest.mark.slow
def test_budgets_show_the_extra_supervision_and_the_oracle():
    budgets = {budget.method: budget for budget in usual().budgets}
    assert budgets["shared-step"].supervision == {"responses", "states"}
    assert (
        budgets["whole-program"].supervision
        == budgets["shared-step-responses"].supervision
        == {"responses"}
    )
    assert {name for name, budget in budgets.items() if budget.oracle} == {
        "nearest-program",
        "simulator",
    }


@pytest.mark.slow
def test_the_baselines_and_the_denominator():
    found, stored = values(usual()), predictions(usual())
    assert [
        values(usual(), split)["query-only", "nmse", ""] for split in ("fit", "dev", "test")
    ] == [1, 1, 1]
    assert [found["nearest-program", "nmse", order] for order in ("AB", "BA")] == pytest.approx(
        [0.58, 0.69], abs=0.02
    )
    error, typical = (
        (stored[name] - stored["measured"]) ** 2 for name in ("shared-step", "query-only")
    )
    assert found["shared-step", "nmse", "BA"] == pytest.approx(error[:, 1].mean() / typical.mean())


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.slow
def test_a_resumed_run_ends_on_the_same_numbers(monkeypatch, fast):
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)
    states = []
    small = {"fast": fast, "system": {"levels": 3}}
    whole = run(Context(0, save=lambda state: states.append(state.to_bytes())), **small)
    assert len(states) == 6 * len(METHODS)
    for stopped in (2, 8):
        later = []
        resumed = run(
            Context(0, saved=Bundle.from_bytes(states[stopped]), save=later.append), **small
        )
        assert (resumed.results, resumed.artifacts) == (whole.results, whole.artifacts)
        assert len(later) == len(states) - 1 - stopped


@pytest.mark.slow
def test_a_state_saved_on_another_kind_of_device_is_not_resumed():
    foreign = Bundle({"shared-step/step": np.array(3)}, {"device": "cuda"})
    assert run(Context(0, saved=foreign)).results == usual().results


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_each_executor_learns(method):
    found = perform("action-order", methods=[method], updates=400)
    assert values(found, "fit")[method, "nmse", ""] < 0.7


@pytest.mark.slow
def test_a_run_that_diverges_is_stored_as_such_with_its_curve(cli, db):
    summary = cli(
        "run", "action-order", "--set", "updates=5", "--set", "shared_step.learning_rate=1e9"
    ).out
    assert "diverged" in summary and "1 not finite" in " ".join(summary.split())
    stored = "SELECT method, nonfinite FROM v_results WHERE metric = 'nmse' AND condition = 'AB'"
    assert (dict(ask(db, stored))["shared-step"], dict(ask(db, stored))["whole-program"]) == (
        "nan",
        None,
    )
    curve = ask(
        db,
        "SELECT nonfinite FROM v_curves "
        "WHERE method = 'shared-step' AND name = 'loss' ORDER BY step",
    )
    assert (curve[0], curve[-1] != (None,)) == ((None,), True)


@pytest.mark.parametrize(("error", "holds"), [(0.9, True), (0.7, False)])
@pytest.mark.slow
def test_the_claim_on_short_training_reads_the_run_of_1200_updates(error, holds):
    short = Evidence(
        {"gate": 0.8}, [result(error, method="shared-step", metric="zero_relative_mse")]
    )
    (claim,) = (each for each in usual().claims if "1,200" in each.statement)
    study = SimpleNamespace(where=lambda updates: {1200: short}[updates])
    assert claim.test(study).holds == holds


def test_a_pulse_that_fails_to_yield_is_reported(capsys):
    found = values(run(system={"force_b": -1.0}, methods=["whole-program"]), "all")
    assert (found["simulator", "unyielded", "A"], found["simulator", "unyielded", "B"] > 0) == (
        0,
        True,
    )
    assert "Pulse B fails to yield" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"fit_programs": ["A", "RABR"]}, "puts A next to B"),
        ({"dev_programs": ["BBA"]}, "puts A next to B"),
        ({"dev_programs": ["RRARB"]}, "ARB and RRARB are the same"),
        ({"dev_programs": ["AX"]}, "letters A, B and R"),
        ({"dev_programs": ["RR"]}, "never moves"),
        ({"system": {"step_s": 0.25}}, "whole number"),
        ({"system": {"k": [3, 1e6]}}, "unstable"),
        ({"shared_step": {"rollout_steps": 23}}, "shortest program"),
    ],
)
def test_a_config_that_would_leak_or_break_is_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        run(**settings)


@pytest.mark.slow
def test_the_chosen_checkpoint_has_the_least_dev_error():
    network = torch.nn.Linear(1, 1, bias=False)
    seen, errors = [], iter([3.0, math.nan, 1.0, 2.0])

    def dev_error():
        seen.append(network.weight.item())
        return next(errors)

    learner, schedule = (
        training.Autograd(network, lambda: network.weight.sum()),
        training.Schedule(4, 0.1),
    )
    list(
        training.Trainer(Context(0), 4).fit(
            "m", learner, lambda rng, count: [()] * count, dev_error, schedule
        )
    )
    assert network.weight.item() == seen[2] != seen[3]
    assert [schedule.rate_at(step) for step in (0, 2, 4)] == pytest.approx([0.1, 0.0505, 0.001])
