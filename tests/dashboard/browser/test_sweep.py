"""The sweep of docs/commands.md, from its submission to its video in a browser."""

import io
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask
from tests.support.pages import drawn
from tests.support.programs import free_port, started, until
from tests.support.tracking import commit_all
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples/sweep"
WORKER = ("worker", "--allow-commands", "--until-empty", "--lease", 5)
PLAYING = "[...document.querySelectorAll('video')].filter(v => v.currentTime > 0.2).length"


def test_a_hydra_and_lightning_sweep_outlives_a_worker(postgres, cli, tab, monkeypatch):
    pytest.importorskip("lightning")
    monkeypatch.setenv("WORLDLAB_DB", db := postgres.new_database())
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    commit_all()
    cli("submit", "widths.toml")
    quiet = {"stderr": subprocess.DEVNULL}
    with started(*WORKER, **quiet) as doomed, started(*WORKER, **quiet) as survivor:
        training = f"""SELECT 1 FROM runs JOIN workers USING (worker_id)
            JOIN curves ON run = runs.id WHERE pid = {doomed.pid} AND status = 'running'"""
        until(lambda: ask(db, training), 300)
        doomed.kill()
        assert survivor.wait(900) == 0
    states = ask(db, "SELECT status, attempts FROM v_runs ORDER BY attempts")
    assert states == [("succeeded", 1)] * 5 + [("succeeded", 2)]

    lab = worldlab.open()
    table = lab.table("widths", "mse").frame
    assert table[["width", "n"]].astype(int).values.tolist() == [[4, 3], [64, 3]]
    best = lab.runs("widths", sort="min(val/loss)").iloc[0]
    checkpoint = io.BytesIO(lab.artifact(best.run_id, "best.ckpt"))
    (callback,) = torch.load(checkpoint)["callbacks"].values()
    assert callback["best_model_score"].item() == best["min(val/loss)"]
    checkpoint.seek(0)
    example = runpy.run_path("train.py")
    model, state = example["Model"].load_from_checkpoint(checkpoint), torch.tensor([1.0, 0.0])
    assert model(state).tolist() == pytest.approx(example["swing"](state).tolist(), abs=0.15)

    with serve(locate(db), free_port()) as server:
        for address, videos in ((f"run?id={best.run_id}", 1), ("compare?study=widths", 6)):
            tab.goto(f"{server.url}/{address}")
            expect(drawn(tab).locator("video")).to_have_count(videos)
            for video in tab.locator("video").all():
                video.evaluate("video => { video.muted = true; return video.play() }")
            tab.wait_for_function(f"{PLAYING} == {videos}")
