"""A small run of every experiment, made once for all the tests."""

from contextlib import closing

import pytest

from tests.support import sweep
from tests.support.programs import forked
from worldlab.core.experiments import registry
from worldlab.core.studies.study_file import load_study
from worldlab.db.admin.upkeep import backup
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue.submit import submit
from worldlab.runners.submission import Planned

_MODEL = "learned.updates=20 trajectories=30"
_OWN = {
    "sensor-consistency": "resamples=100 synthetic.surfaces=30",
    "action-order": "updates=20 system.levels=3",
    # Its executor is the run above, so long as their settings agree.
    "fusion": "updates=3 samples=2 executor.updates=20 executor.system.levels=3",
    "open-loop": "env=Pendulum-v1 env.episodes=20 env.steps=20 horizon=4 learned.updates=20",
    "constraints": f"{_MODEL} horizon=4",
    "permanence": f"{_MODEL} scenes=10 half_widths=[0.1,0.2]",
    "planning": f"{_MODEL} windows=12 horizon=4 replan=[2,4] candidates=8 elites=2 rounds=2",
    "intervention": "units=100",
}
STUDIES = _OWN | {name: _MODEL for name in registry.BUILT_IN if name not in (*_OWN, "all")}


def fill(file, folder):
    """Work in `folder`, and give the database its name only when it is whole."""
    db = str(folder / "lab.db")
    with (
        pytest.MonkeyPatch.context() as patched,
        closing(open_database(db, create=True)) as database,
    ):
        patched.setenv("WORLDLAB_SPOOL", str(folder))
        patched.chdir(folder)
        for name, settings in STUDIES.items():
            study = load_study(name, settings=settings.split(), seeds=[0, 1])
            plans = Planned(study, db).plans
            with database.write() as connection:
                submit(connection, name, plans, study.seeds)
        with forked("worker", "--until-empty", "--jobs", 2, "--db", db) as worker:
            assert worker.wait() == 0
        sweep.run(db)
        backup(database, file)
