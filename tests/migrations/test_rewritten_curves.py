"""Schema 0003 let a failed attempt rewrite a finished run's curve. The upgrade undoes that."""

import pytest

import worldlab
from tests.migrations.test_released import unpack
from tests.support.data import ask

pytestmark = [pytest.mark.no_schema, pytest.mark.both_databases]


def test_an_upgrade_gives_finished_runs_their_curves_back(cli, db, monkeypatch):
    """Release a2c73fc made it: four runs that finished with 3, 2, 1, were resumed, and failed."""
    unpack("rewritten-0003.db.gz", db, monkeypatch)
    cli("db", "upgrade")
    with worldlab.open() as lab:
        runs = lab.runs("s", where="last(x) = 1 and max(x) = 3")
        assert runs["min(x)"].tolist() == [1] * 4 and "last(new)" not in runs
        assert lab.curves("s").value.tolist() == [3, 2, 1] * 4
        aside = "SELECT value FROM v_abandoned_points WHERE reason = '{}' ORDER BY 1"
        assert [v for (v,) in ask(db, aside.format("held"))] == [7, 11, 20, 30, 50, 60]
        assert [v for (v,) in ask(db, aside.format("abandoned"))] == [1, 9, 9, 20, 30]
        run_id = runs.set_index("case").run_id["went on"]
        with worldlab.track(resume=run_id) as run:
            run.log({"x": 40})
        assert lab.curves(run_id).value.tolist() == [3, 2, 1, 30, 40]
