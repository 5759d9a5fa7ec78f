"""The table of live workers."""

import os
import socket
from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, select, update

from ...core.analysis.variants import Row
from ...core.basics.errors import InputError
from ...core.settings import provenance
from ..engine.database import now, upsert
from ..read import lookup
from ..schema import runs, workers

_FORGET_SECONDS = 86_400


def check_in(
    connection: Connection, worker_id: str, jobs: int, device: str, lease_seconds: float
) -> bool:
    """Say that this worker is alive for another lease. True if it has been asked to drain."""
    alive = {"alive_until": now(connection) + lease_seconds}
    new = upsert(connection, workers).values(
        worker_id=worker_id,
        host=socket.gethostname(),
        pid=os.getpid(),
        owner=provenance.owner(),
        jobs=jobs,
        device=device,
        draining=False,
        **alive,
    )
    return bool(
        connection.scalar(
            new.on_conflict_do_update(index_elements=["worker_id"], set_=alive).returning(
                workers.c.draining
            )
        )
    )


def check_out(connection: Connection, worker_id: str) -> None:
    """Remove this worker, and those that died long ago."""
    long_dead = workers.c.alive_until < now(connection) - _FORGET_SECONDS
    connection.execute(delete(workers).where((workers.c.worker_id == worker_id) | long_dead))


def live(connection: Connection) -> list[Row]:
    """Workers heard from within their lease, with how many runs each holds."""
    held = select(func.count()).where(
        runs.c.status == "running", runs.c.worker_id == workers.c.worker_id
    )
    query = select(workers, held.scalar_subquery().label("running")).where(
        workers.c.alive_until > now(connection)
    )
    return lookup.rows(connection, query.order_by(workers.c.host, workers.c.pid))


def drain(connection: Connection, names: Sequence[str]) -> int:
    """Ask the workers with these hosts, or ids that start so, to finish what they hold and stop."""
    found, chosen = live(connection), set()
    for name in names:
        matches = {
            w["worker_id"]
            for w in found
            if name == w["host"] or (len(name) >= 4 and w["worker_id"].startswith(name))
        }
        if not matches:
            raise InputError(f"No live worker has the host or id {name!r}; see `worldlab workers`.")
        chosen |= matches
    connection.execute(update(workers).where(workers.c.worker_id.in_(chosen)).values(draining=True))
    return len(chosen)
