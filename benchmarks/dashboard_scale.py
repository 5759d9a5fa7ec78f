"""The dashboard on a million runs and 10 million curve points, beside itself on 1,000.

python -m benchmarks.dashboard_scale [sqlite] [postgresql]

Both also hold a small study of every experiment, so that each page has something to draw.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, closing
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from tests.support import everything
from tests.support.pages import CHARTS, PAGES, admit, charts, drawn, marks
from tests.support.programs import WORLDLAB, Postgres, free_port
from worldlab.core.analysis import filters
from worldlab.dashboard.experiment_pages.main_result import main_result
from worldlab.dashboard.server.launch import serve
from worldlab.db import schema, studies
from worldlab.db.engine.location import locate
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue import workers
from worldlab.db.read import fields, grouping, lookup, overview, search, study_results
from worldlab.db.read.curve_reader import CurveReader
from worldlab.db.read.search import Search
from worldlab.db.reviews import reviewed

from .big_lab import fill
from .browsing import browser, peak_megabytes


def overview_queries(connection: Connection, claims: bool = True) -> None:
    overview.activity(connection), studies.names(connection), lookup.studies_of(connection, "all")
    workers.live(connection), overview.failures(connection, 5)
    overview.running(connection, 6), overview.waiting(connection)
    for study in overview.progress(connection, 6):
        if claims:
            main_result(connection, study["name"])
    for name in overview.latest_of_each(connection):
        found = study_results.latest(connection, name, 12)
        if claims:
            reviewed(connection, found[-3:], found)


def runs_queries(
    where: str = "", sort: str = "", text: str = "", group: bool = False
) -> Callable[[Connection], None]:
    def ask(connection: Connection) -> None:
        asked = Search(filters.parse(where), sort.split(), text)
        overview.activity(connection), studies.names(connection)
        for column in (schema.runs.c.experiment, schema.runs.c.owner, schema.tags.c.name):
            fields.distinct(connection, column)
        if group:
            ids = [each.runs[0]["id"] for each in grouping.page(connection, asked, 51, 0)]
        else:
            lookup.list_runs(connection, ids := search.ids(connection, asked, 51))
        lookup.oracles(connection, ids)
        if len(ids) >= 50:
            search.count(connection, asked, 1001)

    return ask


def study_queries(connection: Connection) -> None:
    studies.names(connection), overview.progress(connection, 1, "sweep-2")
    overview.standing_of_studies(connection, names=["sweep-2"], live=True)
    found = study_results.latest(connection, "sweep-2", 1000)
    loaded = study_results.with_every_result(connection, found)
    ends = [row for each in loaded for row in each.results if row["metric"] == "last(loss)"]
    reader = CurveReader(connection, loaded, None, 0)
    reader.load_outlines(ends)
    assert len(list(map(reader, ends))) > 190


QUERIES = {
    "Study": study_queries,
    "Overview": overview_queries,
    "Overview without charts and claims": partial(overview_queries, claims=False),
    "Runs": runs_queries(),
    "Runs of one study": runs_queries("study = sweep-2"),
    "Runs by owner and tag": runs_queries("owner = owner-2 and tag = tag-3"),
    "Runs that failed": runs_queries("status = failed"),
    "Runs filtered and sorted": runs_queries("p0 > 0.5", "-m0"),
    "Runs grouped": runs_queries(group=True),
    "Runs grouped and sorted": runs_queries(sort="m0", group=True),
    "Runs searched for a word that none has": runs_queries(text="absent"),
}


def queries(small: str, large: str) -> None:
    databases = [open_database(db) for db in (small, large)]
    for title, ask in QUERIES.items():
        seconds: list[list[float]] = [[], []]
        for _ in range(5):
            for database, taken in zip(databases, seconds, strict=True):
                start = time.perf_counter()
                with database.read() as connection:
                    ask(connection)
                taken.append(time.perf_counter() - start)
        few, many = (1000 * statistics.median(each) for each in seconds)
        print(f"  {title}: {few:.0f} ms and {many:.0f} ms, {many / few:.1f} ×", flush=True)


def load(page: Any, url: str, address: str) -> float:
    """From the click in the sidebar until the script has ended and its first chart has marks."""
    link = page.locator(f"[data-testid=stSidebarNavLink][href='{url}/{address}']")
    title, start = link.inner_text().strip(), time.perf_counter()
    link.click()
    page.get_by_role("heading", name=title, exact=True, level=2).wait_for()
    page.locator("[data-test-script-state=notRunning]").wait_for(state="attached")
    for chart in CHARTS.get(address, charts(page))[:1]:
        marks(page, chart).first.wait_for(state="attached")
    return time.perf_counter() - start


def work(db: str, study: str) -> str:
    """Twenty runs, and meanwhile the slowest of many writes like a worker's."""
    start, seeds = time.perf_counter(), ",".join(map(str, range(20)))
    command = ["run", "intervention", "--set=units=100", f"--seeds={seeds}", f"--study={study}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    database, slowest = open_database(db, create=True), 0.0
    with subprocess.Popen([*WORLDLAB, *command, f"--db={db}"], **quiet) as worker:
        while worker.poll() is None:
            began = time.perf_counter()
            with database.write() as connection:
                workers.check_in(connection, "probe", 1, "cpu", 60)
            slowest = max(slowest, time.perf_counter() - began)
            time.sleep(0.1)
    assert worker.returncode == 0
    return f"20 runs take {time.perf_counter() - start:.1f} s, the slowest write {slowest:.2f} s"


def pages(db: str) -> None:
    with serve(locate(db), free_port(), state=Path()) as server, browser() as chromium:
        (page := chromium.new_page()).goto(server.entrance)
        drawn(page)
        rounds = [[load(page, server.url, a) for a in PAGES[::-1]] for _ in range(3)]
        medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
        print(
            "  seconds:",
            ", ".join(f"{a} {s:.1f}" for a, s in zip(PAGES[::-1], medians, strict=True)),
        )
        page.close()
        alone = work(db, "alone")
        for address in [*PAGES[:9], "open-loop"]:
            (page := admit(chromium.new_page(), server)).goto(f"{server.url}/{address}")
            drawn(page)
        watched = work(db, "watched")
        print(f"  alone, {alone}; beside ten browsers, {watched}")
        print(f"  the server peaked at {peak_megabytes(server):.0f} MB", flush=True)


def main(kinds: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        os.environ["WORLDLAB_SPOOL"] = folder
        experiments = Path(folder, "experiments.db")
        everything.fill(experiments, Path(folder))
        for kind in kinds:
            both = [f"{folder}/small.db", f"{folder}/large.db"]
            if kind == "postgresql":
                server = stack.enter_context(closing(Postgres()))
                both = [server.new_database(), server.new_database()]
            for db, count in zip(both, (1000, 1_000_000), strict=True):
                subprocess.run(
                    [*WORLDLAB, "db", "merge", experiments, f"--db={db}"],
                    capture_output=True,
                    check=True,
                )
                fill(db, count)
            print(kind)
            queries(*both)
            pages(both[1])


if __name__ == "__main__":
    main(sys.argv[1:] or ["sqlite", "postgresql"])
