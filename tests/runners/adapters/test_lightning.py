"""`LightningLogger` under a real Trainer."""

import io

import pytest
import torch

import worldlab
from tests.support.data import ask

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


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
