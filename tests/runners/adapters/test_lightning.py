"""`LightningLogger` under a real Trainer."""

import io
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import pytest
import torch

import worldlab
from tests.support.data import ask

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.xdist_group("lightning"),
]


def train(logger, errors):
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self, width=2):
            super().__init__()
            self.save_hyperparameters({"width": width})
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch):
            self.log("error", 1 / errors[self.current_epoch], on_epoch=True, on_step=False)
            return self.weight.sum()

        def test_step(self, batch):
            self.log("test_error", 0.25)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1)

    best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="error")
    trainer = lightning.Trainer(logger=logger(), callbacks=[best], max_epochs=3, accelerator="cpu")
    data = torch.utils.data.DataLoader(torch.zeros(1))
    trainer.fit(model := Model(), data)
    trainer.test(model, data)
    return trainer.logger.experiment


def test_each_logger_is_one_run_with_its_test_and_its_best_checkpoint(db):
    for seed in (0, 1):
        run = train(lambda seed=seed: worldlab.LightningLogger("s", seed=seed), [1, 4, 2])
    with pytest.raises(ZeroDivisionError):
        train(lambda: worldlab.LightningLogger("s", seed=2), [1, 0])
    states = ask(db, "SELECT status, attempts FROM v_runs ORDER BY seed")
    assert states == [("succeeded", 1), ("succeeded", 1), ("failed", 1)]
    lab = worldlab.open()
    assert lab.curves(run.id, "error").value.tolist() == [1, 0.25, 0.5]
    assert lab.table("s", "last(test_error)", where="width = 2").frame.n.tolist() == [2]
    assert torch.load(io.BytesIO(lab.artifact(run.id, "best.ckpt")))["epoch"] == 1


LAUNCHED = """
import sys, lightning, torch, worldlab
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
    def training_step(self, batch):
        self.log('rank', float(self.global_rank))
        return self.weight.sum()
    def test_step(self, batch):
        self.log('test_error', 0.25)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)
if __name__ == '__main__':
    logger, data = worldlab.LightningLogger('s'), torch.utils.data.DataLoader(torch.zeros(2))
    how = {'strategy': sys.argv[1], 'devices': int(sys.argv[2]), 'accelerator': 'cpu'}
    trainer = lightning.Trainer(logger=logger, max_epochs=3, log_every_n_steps=2, **how)
    trainer.fit(model := Model(), data)
    trainer.test(model, data)
    logger.experiment.result('r', 1)
"""


@pytest.mark.parametrize(("strategy", "devices"), [("ddp_fork", 2), ("ddp_spawn", 1)])
def test_a_fit_and_a_test_in_launched_processes_keep_every_point(
    db, strategy, devices, monkeypatch
):
    pytest.importorskip("lightning")
    Path("train.py").write_text(LAUNCHED.replace("steps=2", f"steps={2 // devices}"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(sys, "argv", [str(Path("train.py").resolve()), strategy, str(devices)])
    # In a copy of this process, since Lightning takes longer to load than to train.
    run = {"target": runpy.run_path, "args": (sys.argv[0], None, "__main__")}
    (script := multiprocessing.get_context("fork").Process(**run)).start()
    script.join()
    assert script.exitcode == 0
    assert ask(db, "SELECT status, attempts FROM v_runs") == [("succeeded", 1)]
    points = {}
    for name, value in ask(db, "SELECT name, value FROM v_curves ORDER BY step"):
        points.setdefault(name, []).append(value)
    assert points == {"rank": [0, 0, 0], "epoch": [0, 1, 2, 0], "test_error": [0.25]}
    assert ask(db, "SELECT 1 FROM v_abandoned_points") == []
    assert ask(db, "SELECT value FROM v_results") == [(1,)]


def test_the_trainers_log_dir_is_the_runs_own_as_lightning_cli_needs():
    lightning = pytest.importorskip("lightning")
    logger = worldlab.LightningLogger("s")
    trainer = lightning.Trainer(logger=logger, default_root_dir="out", accelerator="cpu")
    assert trainer.log_dir == os.path.join("out", logger.name, logger.version)
