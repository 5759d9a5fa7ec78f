"""A small run of every experiment, made once for each database."""

import subprocess

import pytest

from tests.support.programs import WORLDLAB
from worldlab.runners import demo_script

_MODEL = "learned.updates=20 learned.trajectories=100 trajectories=50"
STUDIES = {
    "sensor-consistency": "resamples=100 synthetic.surfaces=30",
    "action-order": "updates=20",
    "fusion": "updates=3 samples=2 executor.updates=20",
    "probe": _MODEL,
    "permanence": f"{_MODEL} scenes=10",
    "constraints": _MODEL,
    "intervention": "units=100",
}


def fill(db, folder):
    def call(*arguments):
        subprocess.run(
            [*WORLDLAB, *arguments, "--db", db], check=True, cwd=folder, capture_output=True
        )

    for name, settings in STUDIES.items():
        call("submit", name, "--seeds", "0,1", *(f"--set={each}" for each in settings.split()))
    call("worker", "--until-empty", "--jobs", "2")
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("WORLDLAB_SPOOL", str(folder))
        patched.chdir(folder)
        demo_script.run(db)
    return db
