"""A tracked study: linear regression by stochastic gradient descent, on generated data."""

import itertools

import numpy as np

from worldlab import track

STUDY = "demo-tracked"

_STEPS, _SAMPLES, _FEATURES = 150, 200, 20


def run(db):
    """A small sweep, written the way that a user's own script would be."""
    for lr, batch, seed in itertools.product((0.003, 0.03, 0.1), (4, 32), range(3)):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(size=(2, _SAMPLES, _FEATURES))
        targets = inputs @ rng.normal(size=_FEATURES) + rng.normal(size=(2, _SAMPLES))
        weights, config = np.zeros(_FEATURES), {"lr": lr, "batch": batch}
        data = {"dataset": "linear-targets", "tags": "example", "db": db}
        data["name"] = f"lr{lr}-b{batch}-s{seed}"
        with track(STUDY, config, seed=seed, synthetic=True, **data) as tracked:
            spent = {"train_units": _SAMPLES, "updates": _STEPS, "parameters": _FEATURES}
            tracked.budget("sgd", reads="inputs", supervision="targets", oracle=False, **spent)
            for step in range(_STEPS):
                rows = rng.integers(_SAMPLES, size=batch)
                weights -= (
                    lr * (inputs[0, rows] @ weights - targets[0, rows]) @ inputs[0, rows] / batch
                )
                loss, held_out = np.mean((inputs @ weights - targets) ** 2, axis=1)
                tracked.log({"loss": loss, "test_loss": held_out}, step, method="sgd")
            tracked.result(
                "nmse",
                np.mean((inputs[1] @ weights - targets[1]) ** 2) / targets[1].var(),
                method="sgd",
                n=_SAMPLES,
                population="held-out samples",
                denominator="variance of the targets",
                better="lower",
            )
