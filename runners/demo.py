"""What `worldlab demo` fills a database with: a lab's own models, and the built-in experiments."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.experiments import registry
from ..core.studies.study_file import load_study
from ..db.engine.database import Database
from ..db.reviews import card_of
from .submission import Planned
from .terminal import output, report_card
from .terminal.study_runs import complete, enqueue
from .worker.settings import Settings

STUDY = "demo-models"

_MOST_JOBS = 8


def fill(database: Database) -> int:
    """Do whatever the database lacks of the demo, and give the exit status."""
    address = database.location.with_password()
    with _training(address) as training:
        tests = (registry.load(name) for name in registry.BUILT_IN)
        studies = [
            load_study(
                each.name, preset="quick", settings=[*each.demo.items()], name=f"demo-{each.name}"
            )
            for each in tests
            if each.demo is not None
        ]
        queued = [enqueue(database, study, Planned(study, address).plans) for study in studies]
        jobs = min(Settings().threads, _MOST_JOBS)
        if (status := complete(database, queued, jobs, "cpu", brief=True)) >= 128:
            return status
        if training.wait():
            output.note(f"The models of {STUDY} were not all trained.")
            return 1
    with database.read() as connection:
        report_card.show(card_of(connection, STUDY))
    return status


@contextmanager
def _training(address: str) -> Iterator[subprocess.Popen[bytes]]:
    """In a process of its own, since a worker must fork from one that has no threads."""
    command = [sys.executable, "-P", "-m", f"{__package__}.demo_script", STUDY]
    variables = os.environ | {"WORLDLAB_DB": address, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
