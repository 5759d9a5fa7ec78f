"""The same work for each tracker, by the quickest way that its library offers.

benchmarks.tracking runs this once for each figure: TRACKER WORK DATABASE SIZE.
"""

import json
import os
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Numbers = dict[str, float]


def one_run(index: int, metrics: int) -> tuple[Numbers, Numbers]:
    rng = random.Random(index)
    return {f"p{k}": rng.random() for k in range(20)}, {
        f"m{k}": rng.random() for k in range(metrics)
    }


class Worldlab:
    def __init__(self, db: str) -> None:
        import worldlab

        self.worldlab, self.db = worldlab, db
        worldlab.track("warm", db=db).finish()
        self.lab = worldlab.open(db)

    def log(self, values: list[float]) -> Any:
        with self.worldlab.track("curve", db=self.db) as run:
            for step, value in enumerate(values):
                run.log({"loss": value}, step)
        return run.id

    def begin_capturing(self) -> tuple[Any, Callable[[], None]]:
        run = self.worldlab.track("captured", db=self.db)
        return run, run.finish

    def image(self, pixels: Any) -> Any:
        return self.worldlab.Image(pixels)

    def images_stored(self) -> int:
        return len(self.lab.sql("SELECT DISTINCT sha256 FROM v_media"))

    def curve(self, run: Any) -> pd.Series:
        return self.lab.curves(run, "loss")["value"]

    def run(self, study: str, params: Numbers, metrics: Numbers) -> None:
        with self.worldlab.track(study, params, db=self.db) as run:
            for name, value in metrics.items():
                run.result(name, value)

    def frame(self, study: str) -> pd.DataFrame:
        return self.lab.runs(study)

    def top(self, study: str) -> pd.DataFrame:
        return self.lab.runs(study, where="p0 > 0.5", sort="-m0", limit=100)


class Trackio:
    QUERY = "SELECT config, metrics FROM configs JOIN metrics USING (run_id)"

    def __init__(self, db: str) -> None:
        import trackio
        from trackio.sqlite_storage import SQLiteStorage

        self.trackio, self.storage = trackio, SQLiteStorage
        self.run("warm", {}, {"x": 1})

    def _begin(self, study: str, config: Numbers) -> Any:
        return self.trackio.init(
            study, config=config, auto_log_gpu=False, auto_log_cpu=False, capture_console=False
        )

    def log(self, values: list[float]) -> Any:
        run = self._begin("curve", {})
        for step, value in enumerate(values):
            run.log({"loss": value}, step)
        self.trackio.finish()
        return run.name

    def begin_capturing(self) -> tuple[Any, Callable[[], None]]:
        run = self.trackio.init("captured", auto_log_cpu=True, capture_console=True)
        return run, self.trackio.finish

    def image(self, pixels: Any) -> Any:
        return self.trackio.Image(pixels)

    def images_stored(self) -> int:
        return len(list(Path(os.environ["TRACKIO_DIR"]).rglob("*.png")))

    def curve(self, run: Any) -> pd.Series:
        return pd.DataFrame(self.storage.get_metric_values("curve", run, "loss"))["value"]

    def run(self, study: str, params: Numbers, metrics: Numbers) -> None:
        if study == "many":  # only filling the store; its client would take an hour
            self.storage.bulk_log(study, str(params["p0"]), [metrics], config=params)
            return
        self._begin(study, params).log(metrics)
        self.trackio.finish()

    def frame(self, study: str, ending: str = "") -> pd.DataFrame:
        """It has no call for this, so its file is read with SQL and decoded with orjson."""
        import orjson

        with self.storage._get_connection(self.storage.get_project_db_path(study)) as connection:
            rows = connection.execute(f"{self.QUERY} {ending}").fetchall()
        return pd.DataFrame([orjson.loads(params) | orjson.loads(rest) for params, rest in rows])

    def top(self, study: str) -> pd.DataFrame:
        return self.frame(
            study,
            "WHERE json_extract(CAST(config AS text), '$.p0') > 0.5 "
            "ORDER BY json_extract(CAST(metrics AS text), '$.m0') DESC LIMIT 100",
        )


class TrackioByItsCalls(Trackio):
    def frame(self, study: str, ending: str = "") -> pd.DataFrame:
        if ending:
            return super().frame(study, ending)
        configs = self.storage.get_all_run_configs(study)
        query = "SELECT run_id, CAST(metrics AS text) AS metrics FROM metrics"
        rows = self.storage.query_project(study, query)["rows"]
        return pd.DataFrame([configs[row["run_id"]] | json.loads(row["metrics"]) for row in rows])


class MLflow:
    synchronous = True

    def __init__(self, db: str) -> None:
        import mlflow

        self.mlflow = mlflow
        uri = db.replace("postgresql:", "postgresql+psycopg:") if "://" in db else f"sqlite:///{db}"
        mlflow.set_tracking_uri(uri)
        self.client = mlflow.MlflowClient()
        self.studies = {
            name: self.client.create_experiment(name) for name in ("warm", "curve", "whole")
        }
        self.run("warm", {}, {"x": 1})

    def log(self, values: list[float]) -> Any:
        run = self.client.create_run(self.studies["curve"]).info.run_id
        for step, value in enumerate(values):
            self.client.log_metric(run, "loss", value, step=step, synchronous=self.synchronous)
        self.mlflow.flush_async_logging()
        self.client.set_terminated(run)
        return run

    def curve(self, run: Any) -> pd.Series:
        history = sorted(self.client.get_metric_history(run, "loss"), key=lambda point: point.step)
        return pd.Series([point.value for point in history])

    def run(self, study: str, params: Numbers, metrics: Numbers) -> None:
        run, kinds = self.client.create_run(self.studies[study]).info.run_id, self.mlflow.entities
        self.client.log_batch(
            run,
            [kinds.Metric(name, value, 0, 0) for name, value in metrics.items()],
            [kinds.Param(name, str(value)) for name, value in params.items()],
        )
        self.client.set_terminated(run)

    def frame(self, study: str) -> pd.DataFrame:
        found = self.mlflow.search_runs([self.studies[study]])
        return found.rename(columns=lambda name: name.removeprefix("metrics."))


class MLflowBuffered(MLflow):
    synchronous = False


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), answer


def curves(tracker: Any, size: int) -> Numbers:
    values = [1 / (step + 3) for step in range(size)]
    writing, run = timed(lambda: tracker.log(values))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    reading, found = timed(lambda: tracker.curve(run), 5)
    assert found.tolist() == values
    return {"log": writing / size, "curve": reading, "logging MB": memory}


def captured(tracker: Any, size: int) -> Numbers:
    """As `curves`, with a line printed every 100 steps, and output and usage recorded."""

    def work() -> float:
        run, finish = tracker.begin_capturing()
        began = time.monotonic()
        for step in range(size):
            run.log({"loss": 1 / (step + 3)}, step)
            if step % 100 == 0:
                print(f"step {step}")
        logging_seconds = time.monotonic() - began
        finish()
        return logging_seconds

    seconds, logging_seconds = timed(work)
    if isinstance(tracker, Worldlab):
        counts = "SELECT (SELECT count(*) FROM v_curves), (SELECT count(*) FROM v_usage)"
        points, samples = tracker.lab.sql(counts).iloc[0]
        assert points == size
        assert samples or logging_seconds < 3  # none is taken during the final flush
    return {"log": seconds / size}


def pictures(count: int, side: int) -> np.ndarray:
    """Moving waves with a little noise, which compress about as camera frames do."""
    across, rng = np.linspace(0, 9, side), np.random.default_rng(0)
    waves = [np.sin(across + t / 9)[:, None, None] * np.cos(across)[:, None] for t in range(count)]
    return (120 + 100 * np.array(waves) + rng.integers(0, 6, (count, side, side, 3))).astype("u1")


def images(tracker: Any, size: int) -> Numbers:
    every = pictures(size, 256)

    def work() -> None:
        run, finish = tracker.begin_capturing()
        for step, pixels in enumerate(every):
            run.log({"seen": tracker.image(pixels)}, step)
        finish()

    seconds, _ = timed(work)
    assert tracker.images_stored() == size
    return {"image": seconds / size}


def video(tracker: Worldlab, size: int) -> Numbers:
    """A loop of pure Python, which suffers most from another thread, alone and after a video."""
    frames = pictures(size, 256)

    def loop() -> int:
        return sum(i * i for i in range(10**7))

    run, finish = tracker.begin_capturing()
    encoding, _ = timed(tracker.worldlab.Video(frames).encode, 3)
    alone, _ = timed(loop, 3)
    call, _ = timed(lambda: run.log({"rollout": tracker.worldlab.Video(frames)}))
    beside, _ = timed(loop)
    finish()
    assert tracker.images_stored() == 1
    return {"encoding": encoding, "call": call, "alone": alone, "beside": beside}


def whole(tracker: Any, size: int) -> Numbers:
    runs = [one_run(index, 10) for index in range(size)]
    seconds, _ = timed(lambda: [tracker.run("whole", *each) for each in runs])
    assert sorted(tracker.frame("whole")["m9"]) == sorted(metrics["m9"] for _, metrics in runs)
    return {"run": seconds / size}


def frames(tracker: Any, size: int) -> Numbers:
    for index in range(size):
        tracker.run("many", *one_run(index, 20))
    every, frame = timed(lambda: tracker.frame("many"), 9)
    best, top = timed(lambda: tracker.top("many"), 31)
    assert len(frame) == size
    assert top["m0"].tolist() == frame[frame["p0"] > 0.5]["m0"].nlargest(100).tolist()
    return {"frame": every, "top": best}


if __name__ == "__main__":
    name, work, db, size = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        figures = globals()[work](globals()[name](db), int(size))
    print(json.dumps(figures | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
