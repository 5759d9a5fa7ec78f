"""Readouts on latents of 196 × 384: their memory and time, and what the reduction loses.

python -m benchmarks.wide_latents [cost | loss]

The model costs little more than a copy of its answer, so that worldlab's own cost is measured.
Each measurement of cost has a process of its own.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Mapping

import numpy as np

import worldlab
from tests.support import oscillator, tokens
from worldlab.core.numerics.linear import STRENGTHS
from worldlab.core.numerics.reduction import Reduction

SIDE, CHANNELS, STEPS = 14, 384, 100


class Tokens(oscillator.Exact):
    """The oscillator's state in three tokens, and noise in the others. It predicts exactly."""

    predicts = "latent"

    def __init__(self) -> None:
        rng, width = np.random.default_rng(0), SIDE**2 * CHANNELS
        noise = rng.standard_normal(width + 1_000_000, dtype=np.float32)
        self.noise = np.lib.stride_tricks.sliding_window_view(noise, width)
        self.mixing = rng.normal(size=(2, 3 * CHANNELS))

    def __deepcopy__(self, memo: object) -> "Tokens":
        return self

    def encode(self, data: Mapping[str, np.ndarray]) -> np.ndarray:
        states = data["observations"]
        latents = self.noise[(states[..., 0] * 1e9).astype(int) % len(self.noise)]
        latents[..., : 3 * CHANNELS] = states @ self.mixing
        return latents.reshape(*states.shape[:2], SIDE**2, CHANNELS)

    def predict(self, data: Mapping[str, np.ndarray]) -> np.ndarray:
        start = self.encode(data)[:, -1, :3].reshape(-1, 3 * CHANNELS) @ np.linalg.pinv(self.mixing)
        states = oscillator.rolled(start, oscillator.future_actions(data))
        return self.encode({"observations": states})


def measure(test: str, steps: int) -> tuple[float, float, float, float]:
    """Seconds, those of the processor, the process's peak gigabytes, and the model's score."""
    evaluate, data = worldlab.evaluate, oscillator.episodes(count=steps // STEPS, steps=STEPS)
    settings = {"seeds": [0], "name": "m", "config": {"learned.updates": 0}}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter(), time.process_time()
        results = evaluate(test, Tokens(), data=data, db=f"{folder}/lab.db", **settings)
        seconds = time.perf_counter() - start[0], time.process_time() - start[1]
    score = results.query("method in ('m', 'm/linear') and metric in ('nmse', 'r2')").value.mean()
    return *seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, score


def cost() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for test in ("probe", "open-loop"):
            found = {steps: pool.apply(measure, [test, steps]) for steps in (5_000, 50_000)}
            for steps, (seconds, busy, peak, score) in found.items():
                print(
                    f"{test}, {steps:,} steps: {seconds:.0f} s ({busy:.0f} s of processor) "
                    f"in {peak:.2f} GB (target 3); score {score:.4g}"
                )
            wall, busy = np.divide(found[50_000], found[5_000])[:2]
            print(f"Ten times the steps: {wall:.1f} × ({busy:.1f} ×; target 11)", flush=True)


def r2(inputs: np.ndarray, true: np.ndarray, train: int) -> float:
    """Of a ridge regression. Half of the rows after `train` choose its strength, and half test."""
    fit, rest = inputs[:train], inputs[train:]
    centre, level = fit.mean(axis=0), true[:train].mean(axis=0)
    fit, rest, wanted = fit - centre, rest - centre, true[:train] - level
    if inputs.shape[1] > train:
        squares, rest = fit @ fit.T, rest @ fit.T
    else:
        squares, wanted = fit.T @ fit, fit.T @ wanted
    values, vectors = np.linalg.eigh(squares.astype(float))
    rest, wanted, scores = rest @ vectors, vectors.T @ wanted, []
    for strength in STRENGTHS:
        predicted = rest @ (wanted / (values + train * strength)[:, None]) + level
        errors = (predicted - true[train:]) ** 2 / true[train:].var(axis=0)
        scores.append([1 - half.mean() for half in np.split(errors, 2)])
    return max(scores)[1]


def loss() -> None:
    for channels, train in ((CHANNELS, 3_000), (16, 30_000)):
        for case in tokens.CASES:
            latents, true = tokens.latents(case, train + 2_000, SIDE, channels)
            rng = np.random.default_rng(0)
            batches = (each.astype(float) for each in np.split(latents[:train], 30))
            reduce = Reduction.fit(batches, true[:train], rng)
            reduced = np.vstack([reduce(each) for each in np.split(latents, 50)])
            latents /= reduce.scaler.scale.astype(np.float32)
            mixing = rng.standard_normal((latents.shape[1], reduced.shape[1]), dtype=np.float32)
            tried = {
                "unreduced": latents,
                "reduced": reduced,
                "components alone": reduced[:, : -32 - true.shape[1]],
                "random": latents @ mixing / latents.shape[1] ** 0.5,
            }
            scores = ", ".join(f"{name} {r2(x, true, train):.3f}" for name, x in tried.items())
            print(f"196 × {channels}, {train:,} training steps, {case}: {scores}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cost", "loss"):
        {"cost": cost, "loss": loss}[part]()
