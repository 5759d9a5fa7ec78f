"""worldlab beside Trackio and MLflow, each in a process of its own, with the numbers read back.

pip install -e '.[dev,bench]' && python -m benchmarks.tracking [PART]...
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial

from tests.support.programs import Postgres

from .trackers import Numbers, timed

PARTS = ["log", "capture", "media", "life", "runs", "read", "start", "growth"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ASYNC_LOGGING_BUFFERING_SECONDS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}


def measure(
    name: str, work: str, size: int, server: Postgres | None = None, rounds: int = 3
) -> Numbers:
    """The median of some rounds, each on a new database."""
    found = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            db = server.new_database() if server else f"{folder}/store.db"
            done = subprocess.run(
                [sys.executable, "-m", "benchmarks.trackers", name, work, db, str(size)],
                env=ENVIRONMENT | {"TRACKIO_DIR": folder, "WORLDLAB_SPOOL": folder},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr[-3000:]
            found.append(json.loads(done.stdout.splitlines()[-1]))
    return {key: statistics.median(each[key] for each in found) for key in found[0]}


def report(title: str, key: str, ours: Numbers, rate: bool = False, **peers: Numbers) -> None:
    def shown(figures: Numbers) -> str:
        return f"{1 / figures[key]:,.0f}" if rate else f"{figures[key] * 1000:,.1f} ms"

    others = (f"{name} {shown(p)} ({p[key] / ours[key]:.2f} ×)" for name, p in peers.items())
    print(f"{title}: worldlab {shown(ours)}; {', '.join(others)}", flush=True)


def log(server: Postgres) -> None:
    for title, where in (("SQLite", None), ("PostgreSQL", server)):
        ours = measure("Worldlab", "curves", 100_000, where)
        peers = {
            "MLflow": measure("MLflow", "curves", 1000, where, 1),
            "MLflowBuffered": measure("MLflowBuffered", "curves", 20_000, where, 1),
        } | ({} if where else {"Trackio": measure("Trackio", "curves", 100_000)})
        report(f"log calls a second, {title}", "log", ours, True, **peers)
        if not where:
            report("a 100,000-point curve", "curve", ours, Trackio=peers["Trackio"])


def capture(server: Postgres) -> None:
    ours, theirs = (measure(name, "captured", 1_000_000) for name in ("Worldlab", "Trackio"))
    report("log calls a second, with output and usage", "log", ours, True, Trackio=theirs)


def media(server: Postgres) -> None:
    ours, theirs = (measure(name, "images", 200) for name in ("Worldlab", "Trackio"))
    report("images of 256 × 256 a second", "image", ours, True, Trackio=theirs)
    found = measure("Worldlab", "video", 300)
    print("a video of 300 frames:", *(f"{k} {found[k]:.3f} s;" for k in found if k != "MB"))


def life(server: Postgres) -> None:
    """A script that logs 100 points, from its start to its exit, into a store that exists."""
    body = "\nfor step in range(100): run.log({'loss': 1 / (step + 1)}, step)\nrun.finish()"
    starts = ["worldlab; run = worldlab.track", "trackio; run = trackio.init"]
    scripts = [f"import {start}('s', config={{'lr': 0.1}}){body}" for start in starts]
    with tempfile.TemporaryDirectory() as folder:
        environment = ENVIRONMENT | {"TRACKIO_DIR": folder, "WORLDLAB_SPOOL": folder}
        run = partial(subprocess.run, cwd=folder, env=environment, capture_output=True, check=True)
        calls = [partial(run, [sys.executable, "-c", script]) for script in scripts]
        rounds = [[timed(call)[0] for call in calls] for _ in range(22)][1:]
    ours, theirs = ({"life": statistics.median(each)} for each in zip(*rounds, strict=True))
    report("a short script's whole life", "life", ours, Trackio=theirs)


def runs(server: Postgres) -> None:
    for title, where in (("SQLite", None), ("PostgreSQL", server)):
        peers = {"MLflow": measure("MLflow", "whole", 200, where)}
        peers |= {} if where else {"Trackio": measure("Trackio", "whole", 20, rounds=1)}
        ours = measure("Worldlab", "whole", 500, where)
        report(f"whole runs a second, {title}", "run", ours, True, **peers)


def read(server: Postgres) -> None:
    names = ("Worldlab", "Trackio", "TrackioByItsCalls")
    ours, theirs, called = (measure(name, "frames", 5000, rounds=1) for name in names)
    report("5,000 runs × 40 columns", "frame", ours, TrackioByItsCalls=called, Trackio=theirs)
    report("the top 100", "top", ours, Trackio=theirs)


def start(server: Postgres) -> None:
    def seconds(*arguments: str) -> Numbers:
        call = partial(subprocess.check_output, [sys.executable, *arguments], env=ENVIRONMENT)
        return {"start": timed(call, 9)[0]}

    for title, ours, theirs in (
        ("import", "import worldlab", "import trackio"),
        ("import, with the client", "from worldlab import track", "from trackio import init"),
        (
            "--help",
            "from worldlab.runners.cli import main; main()",
            "from trackio.cli import main; main()",
        ),
    ):
        both = [seconds("-c", code, "--help") for code in (ours, theirs)]
        report(title, "start", both[0], Trackio=both[1])


def growth(server: Postgres) -> None:
    for work, size in (("curves", 100_000), ("whole", 500), ("frames", 5000)):
        small, large = (measure("Worldlab", work, n, rounds=1) for n in (size, 10 * size))
        each = {"log": 10, "run": 10}  # these are times for one
        ratios = (f"{key} {large[key] / small[key] * each.get(key, 1):.1f} ×" for key in small)
        print(f"{work} at {10 * size:,} against {size:,}: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    with closing(Postgres(durable=True)) as postgres:
        for part in sys.argv[1:] or PARTS:
            globals()[part](postgres)
