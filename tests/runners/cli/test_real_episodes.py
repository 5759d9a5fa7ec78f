"""The experiments on a real double pendulum, and on a real robot's video."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_diagnostics_run_on_the_double_pendulum(cli, test_data):
    shutil.copy(EXAMPLES / "energy.py", "energy.py")
    short = ["--set=dataset=double-pendulum", "--set=learned.updates=20", "--set=windows=200"]
    cli("data", "add", test_data / "double-pendulum/dataset.toml")
    cli("submit", "probe", short[0], "--set=stride=10")
    cli("submit", "permanence", *short)
    cli("submit", "constraints", *short, "--set=invariant=energy:energy")
    cli("worker", "--until-empty", "--jobs=2", "--allow=energy")
    assert ask(None, "SELECT status, synthetic FROM v_runs") == [("succeeded", 0)] * 3


def test_our_model_meets_its_marks_on_controllers_that_it_never_saw(cli, test_data):
    cli("data", "add", test_data / "double-pendulum/dataset.toml")
    study = "open-loop --set dataset=double-pendulum --set horizon=8 --preset quick"
    cli("run", *study.split(), "--seeds=0,1,2,3,4", "--jobs=2")
    at_8 = "FROM v_seed_summary WHERE condition = 'angle' AND level = 8"
    mean = {row[:2]: row[2] for row in ask(None, f"SELECT method, metric, mean {at_8}")}
    assert mean["learned", "nmse"] < min(0.3, mean["constant-velocity", "nmse"])
    assert mean["learned", "action_sensitivity"] > 2
    assert ask(None, f"SELECT DISTINCT population {at_8}") == [
        ("windows of test episodes, split by group, drawn by worldlab for each seed",)
    ]


def test_a_robots_camera_and_joints_are_two_sensors(cli, test_data):
    sensors = ["--set=observations.camera=image", "--set=observations.joints=state"]
    cli("data", "add", test_data / "robot-video", *sensors)
    few = "dataset=robot-video frame_skip=60 context=1 horizon=1 learned.updates=0"
    for test in ("sensor-consistency", "fusion"):
        assert "linear/camera" in cli("run", test, *(f"--set={each}" for each in few.split())).out


def test_the_dinov2_example_probes_a_robots_video(cli, test_data, dinov2, monkeypatch, capsys):
    said = cli("data", "add", test_data / "robot-video").err
    assert "lack of a video: 35 of 50" in said and "never move: 12 quantities" in said
    assert "step 0" in Page("datasets?dataset=robot-video").text()

    def on_fewer_frames(*arguments, config, evaluate=worldlab.evaluate, **others):
        return evaluate(*arguments, config=config | {"stride": 60}, **others)

    monkeypatch.setattr(worldlab, "evaluate", on_fewer_frames, raising=False)
    monkeypatch.setattr(sys, "argv", ["dinov2.py", "robot-video"])
    results = runpy.run_path(str(EXAMPLES / "dinov2.py"), run_name="__main__")["results"]
    assert {"dinov2/linear", "raw/linear", "clock/nonlinear"} < set(results.method)
    assert set(
        results.query("method == 'dinov2/linear' and metric == 'probe_dimension'").value
    ) == {384}
    assert "With 3 test episodes nothing is settled" in capsys.readouterr().err
