"""Every example runs, by the command that its own docstring gives."""

import itertools
import re
import runpy
import shlex
import shutil
from functools import partial, partialmethod

import pytest

import worldlab
from tests.manual.test_install import ROOT
from tests.support.app import Page
from tests.support.data import ask

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
COMMANDS = [
    (file.name, command)
    for file in sorted(EXAMPLES.glob("*.py"))
    for command in re.findall(r"^worldlab (run .*)", file.read_text(), re.M)
]
SHORTER = {
    "action-order": ["updates=2"],
    "constraints": ["learned.updates=2", "trajectories=30"],
    "fusion": [
        "updates=2",
        "belief=point",
        "samples=2",
        "executor.updates=300",
        'executor.methods=["shared-step"]',
        "frozen=shared-step",
    ],
}
# The metric of each experiment, and the range in which the example's least error must lie. The
# physics is exact; the others must beat the mean response, whose error is 1.
ERRORS = {
    "constraints": ("trajectory_error", 0, 1e-9),
    "action-order": ("nmse", 0.01, 1),
    "fusion": ("nmse", 0.01, 1),
    "sensor-consistency": ("nmmse", 0.01, 1),
}


@pytest.mark.parametrize(("file", "command"), COMMANDS)
def test_a_model_named_on_the_command_line_stands_beside_the_baselines(cli, file, command):
    shutil.copy(EXAMPLES / file, file)
    arguments = shlex.split(command)
    name = re.search(r"model=\w+:(\w+)", command)[1]
    assert (
        name
        in cli(
            *arguments, "--seeds", "0", *(f"--set={s}" for s in SHORTER.get(arguments[1], []))
        ).out
    )
    metric, least, most = ERRORS[arguments[1]]
    errors = ask(
        None,
        f"SELECT value FROM v_results WHERE method LIKE '{name}%' AND metric = '{metric}' "
        "AND split IN ('test', 'fit') AND condition NOT IN ('AB', 'BA')",
    )
    assert errors and least <= min(errors)[0] < most


@pytest.fixture
def script(monkeypatch, capsys):
    """Run an example script. The built-in model beside it, which other tests train, is left out."""
    evaluate = partial(worldlab.evaluate, config={"learned": {"updates": 0}, "trajectories": 200})
    monkeypatch.setattr(worldlab, "evaluate", evaluate, raising=False)

    def run(file):
        results = runpy.run_path(str(EXAMPLES / file), run_name="__main__")["results"]
        return results.query("axis == ''").set_index(
            ["method", "metric", "condition"]
        ).value, capsys

    return run


def test_the_encoder_example_finds_position_and_not_velocity(script):
    found, capsys = script("encoder.py")
    assert (
        found["mine/linear", "r2", "position"] > 0.99 > 0.1 > found["mine/linear", "r2", "velocity"]
    )
    assert "mine/linear" in capsys.readouterr().out


def test_the_tracker_example_learns_to_do_better_than_where_it_was_last_seen(script):
    found, capsys = script("tracker.py")
    assert found["Tracker", "hidden_error", ""] < found["last-seen", "hidden_error", ""]
    assert "Tracker" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "page"),
    [("tracker", "your-model"), ("straight", "your-model"), ("own_experiment/jitter", "your-test")],
)
def test_the_docs_show_an_example_as_it_is(file, page):
    source = re.sub(r'^""".*\n+', "", (EXAMPLES / f"{file}.py").read_text())
    assert source in (ROOT / f"docs/{page}.md").read_text()


def test_a_model_of_twenty_lines_reaches_its_page_as_the_docs_show_it(monkeypatch):
    source = (EXAMPLES / "pendulum.py").read_text()
    assert len(source.splitlines()) <= 20 and source in (ROOT / "docs/your-world.md").read_text()
    evaluate = partial(worldlab.evaluate, config={"learned": {"updates": 0}})
    monkeypatch.setattr(worldlab, "evaluate", evaluate, raising=False)
    runpy.run_path(str(EXAMPLES / "pendulum.py"), run_name="__main__")
    marks = Page("open-loop?study=mine").marks("plot-1-0").query("label == 'Pendulum'")
    assert len(marks) == 16 and marks["top"].max() < 0.01


def test_the_latent_example_learns_the_angle_and_its_floor_shows_that_it_has_no_speed(monkeypatch):
    def alone(*arguments, config, evaluate=worldlab.evaluate, **others):
        return evaluate(*arguments, config=config | {"learned.updates": 0}, **others)

    monkeypatch.setattr(worldlab, "evaluate", alone, raising=False)
    errors = runpy.run_path(str(EXAMPLES / "latent.py"), run_name="__main__")["errors"]
    found = errors.set_index(["method", "condition"]).value
    assert max(found["Latent", f"observations[{column}]"] for column in (0, 1)) < 0.3
    assert found["Latent/floor", "observations[2]"] > 1


@pytest.mark.parametrize("data", ["Pendulum-v1", "double-pendulum"])
def test_models_of_a_plain_loop_reach_the_studys_page_and_table(cli, data, request, monkeypatch):
    """One seed is enough on the real recordings, whose figures the manual has."""
    if data == "Pendulum-v1":
        cli("data", "collect", data, "--episodes=20", "--steps=40")
    else:
        cli("data", "add", request.getfixturevalue("test_data") / data / "dataset.toml")
    cli("data", "split", data)
    few = {"windows": 40, "samples": 2, "learned.updates": 0, "stride": 4}
    monkeypatch.setattr(worldlab.Run, "evaluate", partialmethod(worldlab.Run.evaluate, config=few))
    train = runpy.run_path(str(EXAMPLES / "own_loop.py"))["train"]
    seeds = range(2 if data == "Pendulum-v1" else 1)
    for kind, seed in itertools.product(("recurrent", "latent"), seeds):
        train(data, kind, seed, 3)

    table = worldlab.open().table(f"train-{data}").frame.query("metric in ['nmse', 'hidden_error']")
    counts = {(row.method, row.kind, row.n) for row in table.dropna(subset="kind").itertuples()}
    assert counts == {("Latent", "latent", len(seeds)), ("Recurrent", "recurrent", len(seeds))}
    marks = Page(f"study?study=train-{data}&curve=open-loop/nmse").marks("curve-0")
    assert set(marks["label"]) == {"latent", "recurrent"} and set(marks.step) == {1, 2, 3}


def test_the_manual_shows_the_report_card_example_as_it_is():
    assert (EXAMPLES / "report_card.py").read_text() in (ROOT / "docs/report-card.md").read_text()


def test_the_dozen_models_reach_their_card_and_its_correlations(monkeypatch):
    def smaller(run, *arguments, config, evaluate=worldlab.Run.evaluate, **others):
        config |= {"env.episodes": 10, "env.steps": 20, "windows": 6, "rounds": 1, "replan": 16}
        evaluate(run, *arguments, config=config, **others)

    monkeypatch.setattr(worldlab.Run, "evaluate", smaller)
    example = runpy.run_path(str(EXAMPLES / "dozen_models.py"))
    data = example["transitions"]()
    for updates in (1, 3, 10, 30, 100):
        example["train"](data, 8, updates, 0)
    found = worldlab.open().correlations("dozen")
    assert {"open-loop", "probe", "constraints", "intervention"} < set(found.test)
    assert set(found.models) == {5}


def test_ignoring_the_torque_predicts_better_than_adding_friction_and_plans_worse():
    example = runpy.run_path(str(EXAMPLES / "wrong_pendulums.py"))
    models = {name: example["MODELS"][name] for name in ("ignored torque", "friction")}
    config = {"learned.updates": 0, "windows": 20, "env.episodes": 20}
    reward = {"reward": example["upright"], "candidates": 32, "elites": 4, "replan": 4}
    for test, metric, more in (("open-loop", "nmse", {}), ("planning", "return", reward)):
        rows = worldlab.evaluate(test, models, env="Pendulum-v1", config=config | more)
        found = (
            rows[(rows.metric == metric) & (rows.condition == "")].groupby("method").value.mean()
        )
        assert found["ignored torque"] < found["friction"]
