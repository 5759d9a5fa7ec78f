"""`all`, and its report card in Python, the terminal, the dashboard and the report."""

import json
import re
import runpy
from functools import partial
from pathlib import Path

import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import ask
from tests.support.environments import Oscillator
from tests.support.oscillator import Copies, Exact

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = {"learned": {"updates": 0}, "windows": 30}
IN_ENV = SMALL | {"env": {"episodes": 20, "steps": 30}}
FEW_PLANS = {"planning": {"windows": 16, "candidates": 16, "elites": 4, "replan": 4}}
ON_EPISODES = ["open-loop", "permanence"]


def verdicts(study="all"):
    with worldlab.open() as lab:
        card = lab.card(study)
    return {m: dict(zip(c["test"], c["verdict"], strict=True)) for m, c in card.groupby("model")}


def measured(verdicts_by_test):
    return [test for test, verdict in verdicts_by_test.items() if verdict != "not measured"]


@pytest.mark.slow
def test_one_call_gives_a_card_on_which_a_sound_and_a_faulty_pendulum_differ(
    db, monkeypatch, capsys, cli
):
    def smaller(*arguments, config, evaluate=worldlab.evaluate, **others):
        evaluate(*arguments, config=config | IN_ENV | FEW_PLANS, seeds=[0, 1], **others)

    monkeypatch.setattr(worldlab, "evaluate", smaller, raising=False)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "report_card.py"), run_name="__main__")
    printed, found = capsys.readouterr().out, verdicts("pendulums")
    differing = ["open-loop", "constraints", "intervention", "action-order", "planning"]
    lacking = dict.fromkeys(["probe", "fusion", "sensor-consistency"], "not measured")
    alike = lacking | {"permanence": "holds"}
    assert found["sound"] == alike | dict.fromkeys(differing, "holds")
    # With no torque to choose, its plans are about as good as none, and so may tie with idle.
    assert found["faulty"].pop("planning") != "holds"
    assert found["faulty"] == alike | dict.fromkeys(differing[:-1], "fails")

    assert printed == cli("card", "pendulums").out
    page = Page("report-card?model=faulty&test=intervention").text("evidence")
    assert "effect_nmse (horizon=8): 1 (n=2)" in page and "Reads actions" in page
    assert len(Page(re.findall(r"\]\((.*?)\)", page)[1]).marks("plot-0-0"))

    cells = json.loads(cli("card", "pendulums", "--format=json").out)
    cell = next(c for c in cells if (c["model"], c["test"]) == ("faulty", "open-loop"))
    stored = ask(
        db,
        "SELECT method, mean FROM v_seed_summary WHERE metric = 'nmse' AND condition = '' "
        f"AND level = 16 AND config_hash LIKE '{cell['config']}%'",
    )
    assert cell["value"] == pytest.approx(dict(stored)["faulty"])
    assert cell["baseline_value"] == pytest.approx(dict(stored)[cell["baseline"]])


@pytest.mark.slow
def test_recordings_serve_what_they_can_and_an_environment_the_rest():
    evaluate = partial(worldlab.evaluate, "all", data=oscillator.episodes(), seeds=[0])
    evaluate(Exact(), config=SMALL)
    evaluate(
        Copies(), env=Oscillator, config=IN_ENV | FEW_PLANS | {"horizon": 3, "open-loop.horizon": 5}
    )
    found = verdicts()
    assert measured(found["Exact"]) == ON_EPISODES
    assert measured(found["Copies"]) == [*ON_EPISODES, "intervention", "action-order", "planning"]
    with worldlab.open() as lab:
        card = lab.card("all").set_index(["model", "test"])
    assert "needs an environment" in card.notes["Exact", "intervention"]
    assert "Give a law to test" in card.notes["Exact", "constraints"]
    assert card.data["Copies", "open-loop"] == "oscillator (synthetic)"
    assert card.measure["Copies", "open-loop"] == "nmse (horizon=5)"
    assert card.measure["Copies", "intervention"] == "effect_nmse (horizon=3)"
    assert "Not like for like in open-loop. The measures differ." in Page("report-card").text()


@pytest.mark.slow
def test_an_environment_that_does_not_replay_loses_only_the_tests_that_need_it():
    worldlab.evaluate("all", Exact(), env=partial(Oscillator, noise=1e-6), config=IN_ENV)
    assert measured(verdicts()["Exact"]) == ON_EPISODES
    assert "does not replay exactly" in Page("report-card").text("card-notes")


@pytest.mark.slow
def test_two_models_of_one_name_each_keep_a_row():
    for model in (Exact(), Copies()):
        worldlab.evaluate("all", model, name="m", data=oscillator.episodes(), config=SMALL)
    found = {model: each["open-loop"] for model, each in verdicts().items()}
    assert found == {"m #1": "holds", "m #2": "fails"}


@pytest.mark.slow
def test_the_report_opens_with_the_card(cli, monkeypatch):
    monkeypatch.setattr("worldlab.runners.paper.report._MOST_CONFIGS", 0)
    worldlab.evaluate("all", {"<b>": Copies()}, data=oscillator.episodes(), config=SMALL)
    cli("report", "all", "--out=report")
    first = Path("report/index.html").read_text().split("<h2>")[1]
    assert first.startswith("Report card") and "<td>&lt;b&gt;</td>" in first
    assert "<svg" in first and "✗ 1" in first and "It needs an environment" in first
    in_full = Path("report/tables/report-card.csv").read_bytes().decode()
    assert in_full == cli("card", "all", "--format=csv").out
    cli("report", "all", "--out=report", "--check")


class BreaksLate(Exact):
    def predict(self, data):
        assert len(data["actions"]) < 10 or data["actions"].shape[1] != 17, "out of memory"
        return super().predict(data)


@pytest.mark.slow
def test_a_test_that_fails_is_shown_with_its_error_and_the_others_still_run(capsys):
    with pytest.raises(worldlab.ExperimentError, match="out of memory"):
        worldlab.evaluate(
            "all", BreaksLate(), data=oscillator.episodes(), config=SMALL | {"gaps": [2]}
        )
    assert "1 seed failed" in capsys.readouterr().out
    assert measured(verdicts()["BreaksLate"]) == ["permanence"]


class Misshapen(Exact):
    def predict(self, data):
        return data["observations"]


@pytest.mark.parametrize(
    ("model", "config", "said"),
    [
        (Exact(), {"horizn": 3}, "config key 'horizn'.*horizon"),
        (Exact(), {"horizon": 0}, "In open-loop: The config key 'horizon' cannot take 0"),
        (Exact(), {"probe": 3}, "Expected settings under probe"),
        (Misshapen(), {}, "In open-loop: .*Misshapen.predict"),
        (object(), {}, "No test applies to object. open-loop: Expected"),
        ({}, {}, "Expected the model as an object"),
        ({"a": Exact(), "b": Misshapen()}, {}, "b.predict"),
    ],
)
def test_a_mistake_is_no_mere_omission_and_stores_nothing(model, config, said):
    with pytest.raises(worldlab.InputError, match=said):
        worldlab.evaluate("all", model, data=oscillator.episodes(), config=config)
    assert not Path("worldlab.db").exists()


@pytest.mark.slow
def test_a_study_file_sweeps_models_through_a_worker_and_runs_nothing_twice(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    monkeypatch.syspath_prepend(EXAMPLES)
    Path("cards.toml").write_text(
        'experiment = "all"\n[config]\nenv = {id = "Pendulum-v1", episodes = 20, steps = 30}\n'
        'learned.updates = 0\nwindows = 60\ninvariant = "report_card:energy"\n'
        "planning = {windows = 2, candidates = 8, elites = 2, rounds = 1, replan = 8}\n"
        '[sweep]\nmodel = ["pendulum:Pendulum", "report_card:IgnoresTorque"]\n'
    )
    assert len(cli("submit", "cards.toml").out.split()) == 2 * 7
    assert "1 seed not finished" in cli("card", "cards").out
    said = cli("run", "cards.toml", "--jobs=2")
    assert "queued 0 runs" in said.err and "IgnoresTorque" in said.out
    found = verdicts("cards")
    assert (found["Pendulum"]["constraints"], found["IgnoresTorque"]["constraints"]) == (
        "holds",
        "fails",
    )


@pytest.mark.slow
def test_a_compiler_has_a_card_on_a_sensor_dataset():
    nearest = runpy.run_path(str(EXAMPLES / "compiler.py"))["Nearest"]
    config = {"synthetic": {"surfaces": 60}, "resamples": 100}
    worldlab.evaluate("all", nearest(), data="synthetic-haptic", train=True, config=config)
    found = verdicts()
    assert measured(found["Nearest"]) == ["fusion", "sensor-consistency"]
    assert found["Nearest"]["sensor-consistency"] == "holds"


@pytest.mark.slow
def test_a_study_without_a_card_says_how_to_make_one(cli):
    cli("run", "toy")
    assert "worldlab run all makes one" in cli("card", "toy", status=2).err
    assert "No model has a report card yet" in Page("report-card").text()
