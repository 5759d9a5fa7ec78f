"""Check a study against its data, then queue it."""

from contextlib import closing

from worldlab.core.datasets.dataset import Dataset
from worldlab.core.plan import Plan, plan_study
from worldlab.core.study import Study
from worldlab.db import datasets
from worldlab.db.migrate import NoDatabaseError, open_database


def plan(study: Study, db: str | None) -> list[Plan]:
    """The study's plans. It only reads, so a mistake in a study creates no database."""

    def load(name: str) -> Dataset:
        try:
            database = open_database(db)
        except NoDatabaseError:
            raise datasets.not_stored(name, []) from None
        with closing(database), database.read() as connection:
            return datasets.load(connection, name)

    return plan_study(study, load)
