"""Begin a tracked run, or take one up again."""

import os
import shlex
import socket
import sys
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.basics.errors import InputError
from ...core.basics.hashing import canonical_json
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import MAX_SEED, config_json, finite, natural, scalar
from ...core.planning import provenance
from ...db.engine.database import DamagedError, UnavailableError
from ...db.engine.location import Location, locate
from ...db.read import lookup
from ...db.write import curves, resumed
from . import ranks, script
from .configs import settings
from .run import Run, checked_tags
from .sending.delivery import Link, link_to
from .sending.dispatch import dispatcher_of
from .sending.session import Session
from .sending.spool import Spool


def track(
    study: str | None = None,
    config: Any = None,
    *,
    seed: Any = None,
    tags: str | Iterable[str] | Mapping[str, Any] | None = (),
    notes: str | None = None,
    dataset: str | None = None,
    synthetic: bool = False,
    resume: str | None = None,
    lease: float = 30,
    db: str | os.PathLike[str] | None = None,
) -> Run:
    """Record this script as a run of `study`, or go on with the run whose id is `resume`.

    After `lease` seconds without a sign of life the run counts as lost.
    """
    plain = settings(config)
    if type(scalar(seed)) is int and scalar(seed) < 0:
        warnings.warn(f"The seed {seed} is taken to mean that the run has none.", stacklevel=2)
        seed = None
    identity = {
        "study": None if resume is not None and study is None else check_name("study name", study),
        "config": None if resume is not None and config is None else plain,
        "seed": None if seed is None else natural("seed", seed, MAX_SEED),
        "dataset": None if dataset is None else check_name("dataset", dataset),
    }
    about: dict[str, Any] = {
        "tags": checked_tags(tags),
        "notes": None if notes is None else check_long("note", notes),
    }
    if (lease := finite("lease", lease)) < 1:
        raise InputError(f"The lease must be at least 1 second, but got {lease}.")
    if ranks.follows():
        return Run(None)

    link = link_to(locate(db))
    trouble, where = _prepare(link), _provenance(link.location)
    if resume is None:
        if seed is None and type(plain.get("seed")) is int and 0 <= plain["seed"] <= MAX_SEED:
            identity["seed"] = plain["seed"]
        owner = check_name("owner", provenance.owner())
        more = {"synthetic": bool(synthetic), "owner": owner, "at": time.time()}
        about["begin"] = identity | where | more
        spool, step, results = Spool.create(link.location, str(uuid.uuid4())), 0, None
    else:
        spool, step, results = _resume(link, check_name("run id", resume), identity, lease, where)
    session = Session(link, spool, lease, step)
    if trouble:
        session.warn(trouble)
    session.may_follow = resume is None and ranks.warn_if_unsure()
    session.add(**about)
    session.spool_now()  # so that the beginning precedes anything that a forked child writes
    dispatcher_of(link).add(session)
    return Run(session, results)


def _prepare(link: Link) -> str | None:
    """Refuse a database that will never do; for one that is only away, give the reason."""
    try:
        link.open()
    except DamagedError:
        raise
    except UnavailableError as error:
        return str(error)
    adopted = link.adopt()
    for reason in [*adopted.problems, *adopted.blocked]:
        warnings.warn(reason, stacklevel=3)
    return None


def _resume(
    link: Link, prefix: str, given: dict[str, Any], lease: float, where: dict[str, Any]
) -> tuple[Spool, int, dict[resumed.Place, float]]:
    """Begin another attempt. Gives its spool, its first step, and the run's results so far."""
    dispatcher_of(link).flush(prefix)
    with link.write() as connection:
        run = lookup.find_run(connection, prefix)
        if not run["tracked"]:
            raise InputError(f"Run {prefix} is a worker's; `worldlab retry` runs it again.")
        for key, value in given.items():
            if value is not None and config_json(value) != config_json(run[key]):
                raise InputError(
                    f"Run {prefix} has another {key}: {config_json(run[key]):.200}. "
                    "Leave it out, or begin a new run."
                )
        spool = Spool.create(link.location, run["run_id"])
        resumed.resume(connection, run["id"], spool.session, lease, where)
        step = curves.next_step(connection, run["id"])
        return spool, step, resumed.values_of(connection, run["id"])


def _provenance(location: Location) -> dict[str, Any]:
    commit, dirty = script.commit()
    return {
        "host": socket.gethostname(),
        "git_commit": commit,
        "git_dirty": dirty,
        "versions": canonical_json(provenance.versions()),
        "command": storable(location.scrub(shlex.join(["python", *sys.orig_argv[1:]]))),
    }
