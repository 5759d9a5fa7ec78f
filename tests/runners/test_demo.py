"""`worldlab demo`, with one of its models and one of its studies."""

import itertools

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from worldlab.core.experiments import registry
from worldlab.runners import demo, demo_script


@pytest.mark.slow
def test_the_demo_has_a_trained_model_with_its_card_and_does_nothing_twice(cli, monkeypatch):
    demo_script.record()
    for name, seed in itertools.product(demo_script.MODELS, demo_script.SEEDS):
        if (name, seed) != ("untrained", 0):  # the one that is left for the demo to train
            worldlab.track(demo.STUDY, name=f"{name}-{seed}").finish()
    with monkeypatch.context() as patched:
        patched.setattr(demo, "complete", lambda *queued, **how: 0)
        assert "planning" in cli("demo", "--no-dashboard").out
    lab = worldlab.open()
    runs, card = lab.runs(), lab.card(demo.STUDY).set_index("test")
    others = set(registry.BUILT_IN) - {"all", "open-loop", "planning"}
    assert set(runs.study) == {demo.STUDY, *(f"demo-{name}" for name in others)}
    assert card.verdict["intervention"] == "fails" and card.value["planning"] > 0.5
    assert set(lab.curves(demo.STUDY).name) >= {"loss", "open-loop/nmse"}
    assert len(ask(None, "SELECT * FROM v_media WHERE name = 'rollout'")) == 4

    assert "goal_error (replan=4) of untrained is" in Page("planning").text()
    assert len(Page(f"study?study={demo.STUDY}").marks("curve-0"))

    monkeypatch.setattr(registry, "BUILT_IN", ["intervention"])
    said = cli("demo", "--no-dashboard")
    assert "demo-intervention" in said.out and "reused 3" in said.err
    assert len(lab.runs()) == len(runs)
