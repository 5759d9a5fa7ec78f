"""Runs whose id is chosen before they begin, so that another process can find them."""

import os
import uuid
import warnings
from typing import Any

from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import listing
from ...core.basics.values import config_json
from ...db.engine.database import UnavailableError
from ...db.engine.location import locate
from ...db.read import lookup
from ...db.write import tracked
from ..tracking import queued, ranks
from ..tracking.run import Run
from ..tracking.sending.delivery import link_to
from ..tracking.sending.dispatch import dispatcher_of
from ..tracking.start import track


def track_as(
    run_id: str, study: str | None, config: Any, *, resume: bool, **options: Any
) -> tuple[Run, bool]:
    """Begin the run with this id or, with `resume`, go on with it. Also says if it went on.

    An id that cannot be used gives a warning and a run with another, so that nothing is mixed up.
    """
    if (joined := queued.joined()) or ranks.follows():
        again = bool(resume and joined and joined.run_id == run_id)
        return track(study, config, resume=run_id if again else None, **options), again
    state = _state(run_id, options.get("db"))
    if state == "exists" and resume:
        run = track(resume=run_id, **options)
        before = flatten(dict(run.config))
        run.config.update(config)
        after = flatten(dict(run.config))
        if changed := [
            key for key in before if config_json(before[key]) != config_json(after.get(key))
        ]:
            warnings.warn(
                f"Run {run_id[:8]} is resumed with another {listing(changed)}, which now labels "
                "its earlier points too. For a separate run, use another id.",
                stacklevel=3,
            )
        return run, True
    if state != "is new":
        warnings.warn(f"Run {run_id[:8]} {state}, so this is recorded as another.", stacklevel=3)
        run_id = str(uuid.uuid4())
    return track(study, config, _run_id=run_id, **options), False


def _state(run_id: str, db: str | os.PathLike[str] | None) -> str:
    link = link_to(locate(db))
    try:
        link.open()
        link.adopt(files_of=run_id)
        dispatcher_of(link).flush(run_id)
        with link.write() as connection:
            if tracked.was_deleted(connection, run_id):
                return "was deleted"
            return "exists" if lookup.ids_of(connection, [run_id]) else "is new"
    except UnavailableError:
        return "cannot be looked up while the database is away"
