"""Tasks of one job step that record the same run: the lowest rank's counts, whichever ends last."""

from sqlalchemy import Connection, select, update

from .. import schema
from ..schema import runs, tags
from .changes import Changes

# Its value is STEP/RANK.
TAG = "job_task"

# Between one rank's precedence and the next. A double holds today's time to 2.4e-7 s.
_GAP_SECONDS = 1e-5


def put_in_order(connection: Connection, run: int, changes: Changes) -> None:
    """Date a run that has just succeeded beside its step's other tasks, a lower rank's later.

    The views then decide, as for any two runs, whether one replaces the other.
    """
    if not (task := (changes.end or {}).get("task")):
        return
    step, _, rank = task.rpartition("/")
    same = runs.c["study", "config_hash", "seed"]
    own = connection.execute(select(*same).filter_by(id=run)).mappings().one()
    # Tasks end together, and each must see those that ended before it.
    study = select(schema.studies.c.name).filter_by(name=own["study"])
    connection.execute(study.with_for_update(key_share=True))
    others = (
        select(runs.c.precedence, tags.c.value)
        .filter_by(**own)
        .where(runs.c.precedence.is_not(None), tags.c.run == runs.c.id, tags.c.name == TAG)
        .where(tags.c.value.startswith(f"{step}/", autoescape=True), tags.c.value != task)
        .order_by(runs.c.precedence.desc())
    )
    if other := connection.execute(others.limit(1)).first():
        ahead = int(other.value.rpartition("/")[2]) - int(rank)
        place = other.precedence + ahead * _GAP_SECONDS
        connection.execute(
            update(runs).filter_by(id=run).values(created_at=place, precedence=place)
        )
