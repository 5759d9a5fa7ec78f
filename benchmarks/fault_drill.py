"""Short runs on many workers, while workers and children are killed, workers are paused past their
lease and PostgreSQL restarts. Every run must end with the results of an undisturbed one.

    python -m benchmarks.fault_drill
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, closing, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from tests.support.data import ask
from tests.support.programs import Postgres
from worldlab.core.studies.study_file import load_study
from worldlab.db.admin import upkeep
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue import lifecycle
from worldlab.db.queue.submit import submit
from worldlab.runners.submission import Planned
from worldlab.runners.worker import child
from worldlab.runners.worker.loop import Worker
from worldlab.runners.worker.settings import Settings

LEASE_SECONDS = 2.0
RESULTS = "SELECT seed, method, metric, axis, coalesce(level, 0), value, n FROM v_results"
UNITS = "SELECT seed, method, metric, unit, value FROM v_unit_results"
UNFINISHED = "SELECT count(*) FROM v_runs WHERE status IN ('queued', 'running')"


def queue_runs(db: str, runs: int) -> list[int]:
    study = load_study("intervention", settings=["units=100"], seeds=range(runs))
    with closing(open_database(db, create=True)) as database, database.write() as connection:
        return submit(connection, "drill", Planned(study, db).plans, study.seeds).queued


def start_worker(db: str, *, until_empty: bool = False) -> BaseProcess:
    def work() -> None:
        Worker(
            open_database(db, create=True),
            Settings(lease_seconds=LEASE_SECONDS, until_empty=until_empty),
        ).run()

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def disturb(
    db: str, count: int, restart: Callable[[], None] | None, rng: random.Random, seconds: float
) -> Counter[str]:
    """Keep `count` workers going, and harm one every third of a second, until no run is left."""
    workers, faults = [start_worker(db) for _ in range(count)], Counter[str]()
    paused: dict[int, float] = {}
    kinds = ["worker killed", "worker stopped", "child killed", "worker paused", "restart"]
    deadline = time.monotonic() + seconds
    try:
        # A paused worker may hold a lock of SQLite's, and only this loop can let it go on.
        while (paused or ask(db, UNFINISHED) != [(0,)]) and time.monotonic() < deadline:
            time.sleep(1 / 3)
            for pid in [pid for pid, until in paused.items() if until < time.monotonic()]:
                os.kill(pid, signal.SIGCONT)
                del paused[pid]
            kind, index = rng.choices(kinds, [4, 2, 8, 2, 0.5])[0], rng.randrange(count)
            worker = workers[index]
            if worker.pid in paused:
                continue
            if not worker.is_alive():
                faults["worker died unharmed"] += 1
                workers[index] = start_worker(db)
            elif kind in ("worker killed", "worker stopped"):
                worker.kill() if kind == "worker killed" else worker.terminate()
                worker.join(0.5)
                workers[index] = start_worker(db)
            elif kind == "worker paused":
                os.kill(worker.pid, signal.SIGSTOP)
                paused[worker.pid] = time.monotonic() + 2 * LEASE_SECONDS
            elif kind == "restart" and restart:
                restart()
            elif kind != "child killed" or not kill_child(worker):
                continue
            faults[kind] += 1
    finally:
        for pid in paused:
            os.kill(pid, signal.SIGCONT)
        for worker in multiprocessing.active_children():
            worker.terminate()
            worker.join(30)
    return faults


def kill_child(worker: BaseProcess) -> bool:
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(worker.pid).children():
            process.kill()
            return True
    return False


def drill(
    db: str,
    runs: int,
    workers: int,
    restart: Callable[[], None] | None,
    seed: int,
    seconds: float = 900,
) -> tuple[Counter[str], list[str]]:
    """What happened, and a sentence for each broken promise. Call it in an empty folder."""
    child.preload()
    queue_runs("undisturbed.db", runs)
    for worker in [start_worker("undisturbed.db", until_empty=True) for _ in range(2)]:
        worker.join()
    ids = queue_runs(db, runs)
    events = disturb(db, workers, restart, random.Random(seed), seconds)

    # A run that is hit three times is marked lost by design, and waits for `worldlab retry`.
    ((events["runs lost, then retried"],),) = ask(
        db, "SELECT count(*) FROM v_runs WHERE status = 'lost'"
    )
    broken = [
        f"{run}: {error}"
        for run, error in ask(
            db, "SELECT run_id, error FROM v_runs WHERE status NOT IN ('succeeded', 'lost')"
        )
    ]
    with closing(open_database(db, create=True)) as database, database.write() as connection:
        lifecycle.retry(connection, ids)
    start_worker(db, until_empty=True).join()
    ((events["further attempts"],),) = ask(db, "SELECT sum(attempts - 1) FROM v_runs")

    if ask(db, "SELECT status, count(*) FROM v_runs GROUP BY status") != [("succeeded", runs)]:
        broken.append("Not every run succeeded, once.")
    if any(
        sorted(ask(db, query)) != sorted(ask("undisturbed.db", query)) for query in (RESULTS, UNITS)
    ):
        broken.append("The results differ from the undisturbed ones.")
    with closing(open_database(db)) as database, database.read() as connection:
        broken += upkeep.check(connection)
    here = [
        p.pid
        for p in psutil.process_iter(["cwd"])
        if p.info["cwd"] == str(Path.cwd()) and p.pid != os.getpid()
    ]
    broken += [f"Process {pid} is left." for pid in here]
    if events["worker died unharmed"]:
        broken.append("A worker died unharmed.")
    return events, broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options, failed = parser.parse_args(), False
    with closing(Postgres()) as server:
        for name, db, restart in (
            ("PostgreSQL", server.new_database(), server.restart),
            ("SQLite", "lab.db", None),
        ):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                events, broken = drill(db, options.runs, options.workers, restart, options.seed)
            print(f"{name}: {', '.join(f'{what} {n}' for what, n in sorted(events.items()))}")
            print(
                *broken or ["One set of results each, equal to the undisturbed; no process left."],
                sep="\n",
                flush=True,
            )
            failed |= bool(broken)
    sys.exit(failed)


if __name__ == "__main__":
    main()
