"""What a worker adds to a run that uses torch, and how claiming grows with the queue.

python -m benchmarks.worker_overhead
"""

import statistics
import tempfile
import time
import uuid
from contextlib import chdir, closing

import torch
from sqlalchemy import insert, select

from tests.support.programs import Postgres
from worldlab.core.contract.execution import execute
from worldlab.core.contract.experiment import Context
from worldlab.core.studies.study_file import Study, load_study
from worldlab.db.engine.database import Database
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue import lifecycle
from worldlab.db.queue.submit import submit
from worldlab.db.read import lookup
from worldlab.db.schema import runs
from worldlab.runners.submission import Planned
from worldlab.runners.worker import child
from worldlab.runners.worker.loop import Worker
from worldlab.runners.worker.settings import Settings

SETTINGS = ["learned.updates=5", "trajectories=10", "world.half_width=0", "horizon=2"]
STUDY = load_study("open-loop", settings=SETTINGS, seeds=range(20))


def enqueue(database: Database, study: Study) -> None:
    with database.write() as connection:
        submit(connection, study.name, Planned(study, None).plans, study.seeds)


def overhead(database: Database) -> str:
    enqueue(database, STUDY)
    start = time.perf_counter()
    Worker(database, Settings(until_empty=True)).run()
    middle = time.perf_counter()
    times = []
    for seed in STUDY.seeds:
        begun = time.perf_counter()
        execute(STUDY.experiment, STUDY.configs[0], Context(seed))
        times.append(time.perf_counter() - begun)
    bare = statistics.median(times)
    worked = (middle - start) / len(STUDY.seeds)
    return f"a worker adds {worked - bare:.3f} s to a run of {bare:.3f} s (target 0.3)"


def claiming(small: Database, large: Database) -> str:
    """One turn of an idle worker: recover, look for work, claim."""
    times: dict[Database, list[float]] = {small: [], large: []}
    for database, size in ((small, 1000), (large, 100_000)):
        enqueue(database, STUDY)
        with database.write() as connection:
            (row,) = lookup.rows(connection, select(runs).limit(1))
            del row["id"]
            copies = [
                row | {"run_id": str(uuid.uuid4()), "seed": seed}
                for seed in range(len(STUDY.seeds), size)
            ]
            connection.execute(insert(runs), copies)
        database.tune_for_worker(60)
    for _ in range(200):
        for database, taken in times.items():
            start = time.perf_counter()
            with database.write() as connection:
                lifecycle.recover(connection, 60)
                assert lifecycle.outstanding(connection, lifecycle.Scope())
                assert lifecycle.claim(connection, 60)
            taken.append(time.perf_counter() - start)
    few, many = (1000 * statistics.median(each) for each in times.values())
    return (
        f"a claim takes {few:.1f} ms of 1,000 and {many:.1f} ms of 100,000: {many / few:.2f} times"
    )


def main() -> None:
    child.preload()
    torch.set_num_threads(1)  # a thread pool here would not survive the worker's forks
    with closing(Postgres()) as server, tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, new in (
            ("SQLite", lambda: f"{uuid.uuid4()}.db"),
            ("PostgreSQL", server.new_database),
        ):
            first, second, third = (open_database(new(), create=True) for _ in range(3))
            print(f"{name}: {overhead(first)}\n{name}: {claiming(second, third)}", flush=True)


if __name__ == "__main__":
    main()
