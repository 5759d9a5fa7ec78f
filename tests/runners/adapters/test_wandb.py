"""`worldlab.wandb`, beside the real W&B working offline."""

import io
import json
import os
import pickle
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest
import torch

import worldlab
import worldlab.wandb as wandb
from tests.support.data import ask
from worldlab.runners.adapters.wandb import unsupported

EXAMPLE = (Path(__file__).parents[3] / "examples/from_wandb.py").read_text()
STEPS = """
import random
import worldlab.wandb as wandb
rng, run = random.Random(0), wandb.init(project="line")
for call in range(300):
    step = rng.choice([None, None, call // 2, call])
    values = {name: call for name in "abc" if rng.random() < 0.4}
    wandb.log(values, step=step, commit=rng.choice([None, None, True, False]))
wandb.finish()
"""


@pytest.fixture(autouse=True)
def _afresh():
    unsupported._SAID.clear()
    yield
    wandb.finish()


def history_of_wandb(code):
    """Each value by name and step, from the log of a script that ran offline."""
    records = pytest.importorskip("wandb.proto.wandb_internal_pb2")
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": os.getcwd()}
    quiet |= {"WANDB_X_DISABLE_STATS": "true", "WANDB_X_DISABLE_META": "true"}
    real = code.replace("import worldlab.wandb as wandb", "import wandb")
    subprocess.run([sys.executable, "-c", real], env=os.environ | quiet, check=True)
    data = next(Path("wandb").glob("offline-run-*/*.wandb")).read_bytes()
    # LevelDB's log format: blocks of 32 KiB, and seven bytes before each piece of a record.
    found, position, whole = {}, 7, b""
    while (position := position + (-position % 32768) * (-position % 32768 < 7)) < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, position)
        whole, position = whole + data[position + 7 : position + 7 + size], position + 7 + size
        if kind in (1, 4):
            items, whole = records.Record.FromString(whole).history.item, b""
            row = {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}
            found |= {(k, row["_step"]): v for k, v in row.items() if not k.startswith("_")}
    return found


@pytest.mark.slow
@pytest.mark.parametrize("code", [EXAMPLE, STEPS], ids=["example", "steps"])
def test_both_record_the_same_history(code):
    theirs = history_of_wandb(code)
    subprocess.run([sys.executable, "-c", code], check=True)
    media = {(k.removesuffix("._type"), step) for k, step in theirs if k.endswith("._type")}
    numbers = {(k, s): v for (k, s), v in theirs.items() if (k.partition(".")[0], s) not in media}
    points = ask("worldlab.db", "SELECT name, step, value FROM v_curves")
    assert len(numbers) > 40 and {(name, step): v for name, step, v in points} == numbers
    assert set(ask("worldlab.db", "SELECT name, step FROM v_media")) == media
    if code is EXAMPLE:
        assert len(media) == 8
        assert dict(ask("worldlab.db", "SELECT metric, value FROM v_results")) == {
            "slope_found": numbers["slope", 40],
            "val.error.min": min(v for (name, _), v in numbers.items() if name == "val.error"),
        }


def test_a_loop_over_seeds_gives_a_table_of_its_summaries(db):
    for seed in range(3):  # with no finish, as W&B's users often leave it
        wandb.init(project="p", group="g", tags=["t"], config={"seed": seed, "lr": 1}, reinit=True)
        wandb.config.update({"lr": 2}, allow_val_change=True)
        wandb.log({"loss": np.float32(seed)})
        wandb.summary["best"] = wandb.summary["loss"] + 1
        wandb.run.summary.update({"optimiser": "adam"})
    assert pickle.loads(pickle.dumps(wandb.config)).as_dict() == {"seed": 2, "lr": 2}
    wandb.finish()
    lab = worldlab.open()
    assert wandb.run is None
    assert lab.table("p").frame[["metric", "value", "n"]].values.tolist() == [["best", 2, 3]]
    assert lab.runs().tags[0] == {"group": "g", "optimiser": "adam", "t": ""}


@pytest.mark.slow
def test_a_run_is_resumed_by_its_id_and_keeps_its_files(db):
    for attempt in range(2):
        with wandb.init(project="p", id="abc123", resume="allow", config={"lr": 1}) as run:
            assert (run.resumed, run.step) == (bool(attempt), attempt)
            Path("model.pt").write_text("early")
            wandb.save("*.pt")
            Path("model.pt").write_text("late")
            Path(run.dir, "notes.txt").write_text("in the run's folder")
            (artifact := wandb.Artifact("weights", type="model")).add_file("model.pt")
            run.log_artifact(artifact, aliases=["best"]).wait()
            wandb.log({"x": attempt, "t": wandb.Table(["a", "b"], [[1, "=x"]])})
    lab = worldlab.open()
    (run_id,) = lab.runs().run_id
    assert lab.curves(run_id).value.tolist() == [0, 1]
    names = ("model.pt", "weights/model.pt", "notes.txt", "t.csv")
    expected = [b"late", b"late", b"in the run's folder", b"a,b\r\n1,'=x\r\n"]
    assert [lab.artifact(run_id, name) for name in names] == expected
    with pytest.warns(UserWarning, match="exists, so this is recorded as another"):
        wandb.init(project="p", id="abc123").finish(exit_code=1)
    assert lab.runs().status.tolist() == ["failed", "succeeded"]


def test_what_is_unsupported_warns_once_and_never_raises(db):
    run = wandb.init(project="p")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # from other tests' garbage
        for _ in range(2):
            wandb.watch(object(), log="all")
            run.use_artifact("a:latest").download()
            wandb.log({"x": 1, "text": "a", "plot": wandb.plot.line(), "i": wandb.Image([[[]]])})
    wandb.finish()
    assert len(said) == len({str(each.message) for each in said}) == 5
    assert ask(db, "SELECT name, count(*) FROM v_curves GROUP BY name") == [("x", 2)]


def test_pixels_may_have_any_scale_and_a_config_may_be_a_file(db):
    def shown(data):
        return np.asarray(PIL.Image.open(io.BytesIO(wandb.Image(data).media.encode().content)))

    for levels in ([0.0, 1.0], [-0.01, 1.02], [np.nan, 1], [-1.0, 1.0], [0.0, 255.0], [0, 1]):
        assert shown(np.array([levels])).tolist() == [[0, 255]]
        video = wandb.Video(np.multiply.outer(levels, np.ones((3, 16, 16), int)))
        with av.open(io.BytesIO(video.media.encode().content)) as file:
            ends = [frame.to_ndarray(format="rgb24").mean() for frame in file.decode(video=0)]
        assert isinstance(levels[0], int) or ends == pytest.approx([0, 255], abs=3)
    assert shown(torch.rand(4, 3, 5, 6)).shape == (10, 12, 3)
    Path("c.yaml").write_text("lr:\n  value: 0.1\nwidth: 2\n")
    assert wandb.init(config="c.yaml").config.as_dict() == {"lr": 0.1, "width": 2}


def test_disabled_it_stores_nothing_and_still_has_its_config(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    wandb.init(config={"lr": 1})
    wandb.log({"x": 1})
    assert (wandb.config.lr, wandb.summary["x"]) == (1, 1)
    assert list(Path().iterdir()) == []


def test_a_summary_covers_every_attempt_and_a_mean_does_not_hide_a_divergence(db):
    for values in ([0.5, 0.9, 0.8], [0.7, 0.6]):
        wandb.init(project="s", id="x", resume="allow")
        wandb.define_metric("*", summary="max,mean,first")
        for value in values:
            wandb.log({"acc": value, "loss": float("nan") if value == 0.6 else 1.0})
        wandb.finish()
    found = dict(ask(db, "SELECT metric, value FROM v_results"))
    assert [found[f"acc.{kind}"] for kind in ("max", "mean", "first")] == pytest.approx(
        [0.9, 0.7, 0.5]
    )
    assert found["loss.mean"] is None and found["loss.max"] == 1


@pytest.mark.both_databases
def test_resuming_with_another_config_warns(db):
    wandb.init(project="s", id="y", resume="allow", config={"lr": 0.1, "width": 8}).finish()
    with pytest.warns(UserWarning, match="resumed with another lr, which"):
        wandb.init(project="s", id="y", resume="allow", config={"lr": 0.5, "width": 8}).finish()


def test_a_resumed_run_has_its_summary_back(db):
    with wandb.init(project="s", id="z", resume="allow") as run:
        run.log({"epoch": 3, "val": {"x": 0.5}})
        run.summary.update({"best": 0.9, "optimiser": "adam"})
    with wandb.init(project="s", id="z", resume="allow") as run:
        run.summary["best"] = max(run.summary.get("best", 0), 0.6)
        expected = {"epoch": 3, "val": {"x": 0.5}, "best": 0.9, "optimiser": "adam"}
        assert run.summary._as_dict() == expected
        assert len(range(run.summary["epoch"])) == 3
    assert ask(db, "SELECT metric, value FROM v_results") == [("best", 0.9)]
    (ended := wandb.init(project="s", id="z", resume="allow")).finish()
    assert ended.summary["val"]["x"] == 0.5


def test_the_summary_is_nested_as_its_values_were(db):
    with wandb.init(project="s") as run:
        run.log({"val": {"x": 0.5}, "a.b": 1.0})
        run.summary["val"]["y"] = run.summary["val"]["x"] + run.summary.val.x
        run.summary["test"] = {}
        run.summary["test"]["z"] = 2
        assert dict(run.summary) == {"val": {"x": 0.5, "y": 1}, "a.b": 1, "test": {"z": 2}}
    assert dict(ask(db, "SELECT metric, value FROM v_results")) == {"val.y": 1, "test.z": 2}


def test_arguments_come_before_settings_and_settings_before_variables_and_files(monkeypatch):
    wandb.init(settings=wandb.Settings(mode="disabled")).finish()
    assert list(Path().iterdir()) == []
    monkeypatch.setenv("WANDB_TAGS", "a,b")
    monkeypatch.setenv("WANDB_NAME", "variable")
    Path("config-defaults.yaml").write_text(
        "wandb_version: 1\nlr:\n  desc: The rate\n  value: 0.1\nwidth:\n  value: 2\n"
    )
    told = wandb.Settings(run_name="setting", project="setting")
    with wandb.init(project="p", config={"width": 8}, settings=told) as run:
        assert run.config.as_dict() == {"lr": 0.1, "width": 8}
    found = worldlab.open().runs("p").loc[0, ["name", "tags", "lr"]].tolist()
    assert found == ["setting", {"a": "", "b": ""}, 0.1]
