"""Recording one run takes as much of SQLite's work in a large study as in a small one."""

import pytest

import worldlab
from worldlab.db.engine import database


@pytest.mark.filterwarnings("ignore:.*so tables show both")
def test_no_statement_of_a_tracked_run_walks_its_study(monkeypatch):
    steps = []

    def counting(*arguments, connect=database.connect_sqlite):
        connection = connect(*arguments)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def work(number):
        """The instructions of a run that ends at once, of a longer one, and of that one's rival."""
        steps.clear()
        with worldlab.track("s", {"at_once": number}, seed=0) as run:
            run.result("loss", 1)
        for name in ("first", "rival"):
            with worldlab.track("s", {"longer": number}, seed=0, name=name) as run:
                run.log({"loss": 2}, 0)
                run.flush()
                run.result("loss", 1)
        return len(steps)

    monkeypatch.setattr(database, "connect_sqlite", counting)
    counts = [work(number) for number in range(60)]
    assert min(counts[-10:]) < 1.05 * min(counts[1:11])
