"""Fit small world models to four simulated oscillators.  Run: python train.py

Then `worldlab report paper.toml`, and `pdflatex paper.tex` twice.
"""

import itertools
from collections.abc import Callable

import numpy as np

import worldlab

Array = np.ndarray
Function = Callable[[Array], Array]

STEP, UPDATES, BATCH, HORIZON, TOLERANCE = 0.1, 400, 32, 32, 0.3
FORCES: dict[str, Callable[[Array, Array], Array]] = {
    "spring": lambda x, v: -x - 0.2 * v,
    "pendulum": lambda x, v: -2 * np.sin(x) - 0.1 * v,
    "duffing": lambda x, v: -0.5 * x - 0.5 * x**3 - 0.2 * v,
    "van-der-pol": lambda x, v: -x + 0.5 * (1 - x**2) * v,
}


def advance(env: str, state: Array) -> Array:
    """One step of the true system, for states [n, (position, velocity)]."""
    velocity = state[:, 1] + STEP * FORCES[env](*state.T)
    return np.stack([state[:, 0] + STEP * velocity, velocity], axis=1)


def features(model: str, env: str, rng: np.random.Generator) -> Function:
    """Each model is linear in its own features of the state."""
    waves, phases = rng.normal(0, 0.7, (2, 8)), rng.uniform(0, 2 * np.pi, 8)
    powers = np.array([(a, b) for a in range(4) for b in range(4 - a)])
    return {
        "linear": lambda state: state,
        "cubic": lambda state: np.prod((state[:, None] / 2) ** powers, axis=2),
        "fourier": lambda state: np.hstack([state, np.cos(state @ waves + phases)]),
        "true-force": lambda state: np.stack([state[:, 1], FORCES[env](*state.T)], axis=1),
    }[model]


def error(env: str, predict: Function, starts: Array, horizon: int) -> Array:
    """How far each rollout ends from the truth. Predictions are kept inside a box."""
    true = guess = starts
    for _ in range(horizon):
        true, guess = advance(env, true), np.clip(predict(guess), -4, 4)
    return np.asarray(np.linalg.norm(true - guess, axis=1))


def train(env: str, model: str, seed: int) -> None:
    """One run: gradient descent on noisy transitions, then rollouts from new starts."""
    rng = np.random.default_rng(seed)
    dev, test = rng.uniform(-1.5, 1.5, (2, 100, 2))
    seen = features(model, env, rng)
    weights = np.zeros((seen(dev).shape[1], 2))

    def predict(state: Array) -> Array:
        return np.asarray(state + seen(state) @ weights)

    config, oracle = {"env": env, "model": model}, model == "true-force"
    with worldlab.track("oscillators", config, seed=seed, dataset=env, synthetic=True) as run:
        reads = ["state", "force"] if oracle else ["state"]
        spent = {"train_units": UPDATES * BATCH, "updates": UPDATES, "parameters": weights.size}
        run.budget(model, reads=reads, supervision=[], oracle=oracle, **spent)
        for update in range(1, UPDATES + 1):
            state = rng.uniform(-2, 2, (BATCH, 2))
            target = advance(env, state) + rng.normal(0, 0.05, state.shape)
            weights -= 0.1 * seen(state).T @ (predict(state) - target) / BATCH
            if update % 10 == 0:
                run.log({"dev/error": error(env, predict, dev, 8).mean()}, update, method=model)
        about = {"method": model, "population": "100 new starts"}
        success = np.mean(error(env, predict, test, HORIZON) < TOLERANCE)
        run.result("success", success, better="higher", **about)
        for horizon in (1, 2, 4, 8, 16, HORIZON):
            drift = error(env, predict, test, horizon).mean()
            run.result("error", drift, axis="horizon", level=horizon, better="lower", **about)


if __name__ == "__main__":
    for each in itertools.product(FORCES, ["linear", "cubic", "fourier", "true-force"], range(5)):
        train(*each)
