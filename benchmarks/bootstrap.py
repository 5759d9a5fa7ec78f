"""The stratified bootstrap of four aggregates, beside rliable's and beside a plain loop.

python -m benchmarks.bootstrap FOLDER

FOLDER has scores.csv (method, task, seed, score) and reference.csv (task, low, high). rliable is
timed if it is installed; it needs `pip install rliable 'pandas<3' 'arch<8'`.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from worldlab.core.analysis.stats import RESAMPLES
from worldlab.core.analysis.tasks import estimators

Array = np.ndarray

PLAIN: dict[str, Callable[[Array], float]] = {
    "mean": lambda z: z.mean(axis=0).mean(),
    "median": lambda z: np.median(z.mean(axis=0)),
    "iqm": lambda z: scipy.stats.trim_mean(z, 0.25, axis=None),
    "optimality-gap": lambda z: 1 - np.minimum(z, 1).mean(),
}


def scores(folder: Path) -> list[Array]:
    """Each method's normalised scores, as [seeds, tasks]."""
    runs = pd.read_csv(folder / "scores.csv").merge(pd.read_csv(folder / "reference.csv"))
    runs["z"] = (runs.score - runs.low) / (runs.high - runs.low)
    return [
        np.array([task.z for _, task in own.groupby("task")]).T for _, own in runs.groupby("method")
    ]


def ours(z: Array, names: list[str]) -> Array:
    """The ends of each statistic's interval, as a table gets them."""
    runs = estimators.Runs(list(z.T))
    estimate = partial(estimators.several, names, runs)
    return np.array(estimators.bootstrap(estimate, [runs], np.random.default_rng(0)))


def plain_loop(z: Array, names: list[str]) -> Array:
    """The same, one resample at a time."""
    rng, found = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        drawn = np.take_along_axis(z, rng.integers(len(z), size=z.shape), axis=0)
        found.append([PLAIN[name](drawn) for name in names])
    return np.quantile(found, [0.025, 0.975], axis=0)


def rliable(z: Array, names: list[str]) -> Array:
    """The same, by the library that defined them."""
    from rliable import library, metrics

    functions = [getattr(metrics, f"aggregate_{name.replace('-', '_')}") for name in names]
    _, ends = library.get_interval_estimates(
        {"z": z}, lambda drawn: np.array([each(drawn) for each in functions]), reps=RESAMPLES
    )
    return np.array(ends["z"])


def timed(method: Callable[[Array], Array], every: list[Array]) -> tuple[float, Array]:
    """The best of three times, and the intervals."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        ends = np.array([method(z) for z in every])
        seconds.append(time.perf_counter() - start)
    return min(seconds), ends


def main() -> None:
    every = scores(Path(sys.argv[1]))
    others = [plain_loop, *([rliable] if importlib.util.find_spec("rliable") else [])]
    for names in (list(PLAIN), ["iqm"]):
        base, expected = timed(partial(ours, names=names), every)
        print(f"{', '.join(names)}: {base:.3f} s for {len(every)} methods, {RESAMPLES:,} resamples")
        for other in others:
            seconds, ends = timed(partial(other, names=names), every)
            print(
                f"  {other.__name__}: {seconds:.2f} s, {seconds / base:.0f} times as long; "
                f"the intervals differ by at most {np.abs(ends - expected).max():.4f}"
            )


if __name__ == "__main__":
    main()
