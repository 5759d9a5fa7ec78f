"""A study's page with 60 runs of 20 curves, at 1,000 points a curve and at 100,000.

python -m benchmarks.study_page [FOLDER]

Logging the larger study's 120 million points takes about ten minutes, and 6 GB of disk.
In a folder that you name, the databases are kept for the next time.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

import numpy as np

import worldlab
from tests.support.pages import admit, drawn
from tests.support.programs import free_port
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

from .browsing import browser, peak_megabytes

CONFIGS, SEEDS, CURVES, ROUNDS = 12, 5, 20, 5
SPIKE = 40.0


def fill(db: str, points: int) -> None:
    """Noisy falling curves. One point of one seed's first curve is a spike."""
    names = [f"metric{index:02}" for index in range(CURVES)]
    for index in range(CONFIGS * SEEDS):
        config, seed = divmod(index, SEEDS)
        rng = np.random.default_rng(index)
        trend = 1 + (1 + config / 4) * np.exp(-4 * np.linspace(0, 1, points))
        values = trend[:, None] + 0.05 * rng.normal(size=(points, CURVES))
        if index == 7:
            values[points * 2 // 3, 0] = SPIKE
        settings = {"lr": 10.0 ** -(1 + config % 4), "width": 32 << config // 4}
        with worldlab.track("curves", settings, seed=seed, db=db, capture=False) as run:
            for row in values.tolist():
                run.log(dict(zip(names, row, strict=True)))
            run.result("error", values[-1, 0], better="lower")


def draw(page: Any, url: str) -> float:
    """Seconds from the click on Overview until the last of the curves has marks."""
    page.goto(f"{url}/overview")
    link = drawn(page).get_by_role("link", name="curves", exact=True)
    link.wait_for()
    start = time.perf_counter()
    link.click()
    last = page.locator(f".st-key-curve-{CURVES - 1} .mark-line path").first
    last.wait_for(state="attached", timeout=120_000)
    return time.perf_counter() - start


def top_of_the_first_axis(page: Any) -> float:
    said = page.locator(".st-key-curve-0 [aria-label^=Y-axis]").first.get_attribute("aria-label")
    return float(said.rpartition(" to ")[2])


def main(kept: str | None) -> None:
    with ExitStack() as stack:
        folder = os.path.abspath(kept or stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(chdir(folder))
        os.environ["WORLDLAB_SPOOL"] = folder
        servers = {}
        for points in (1000, 100_000):
            if not os.path.exists(db := f"{folder}/{points}.db"):
                fill(db, points)
            servers[points] = stack.enter_context(
                serve(locate(db), free_port(), state=Path(folder))
            )
        page = stack.enter_context(browser()).new_page(viewport={"width": 1440, "height": 900})
        seconds: dict[int, list[float]] = {points: [] for points in servers}
        for _ in range(ROUNDS):
            for points, server in servers.items():
                seconds[points].append(draw(admit(page, server), server.url))
                assert top_of_the_first_axis(page) > SPIKE / SEEDS, "the spike is lost"
        few, many = map(statistics.median, seconds.values())
        print(f"1,000 points: {few:.2f} s; 100,000: {many:.2f} s; {many / few:.2f} ×")
        print(f"The servers peaked at {max(map(peak_megabytes, servers.values())):.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
