"""Begin a tracked run, or take one up again."""

import os
import shlex
import socket
import sys
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from ...core.basics.errors import InputError
from ...core.basics.hashing import canonical_json
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import MAX_INTEGER, config_json, finite, natural, settings
from ...core.planning import provenance
from ...db.engine.database import DamagedError, UnavailableError
from ...db.engine.location import Location, locate
from ...db.read import lookup
from ...db.write import curves, tracked
from . import lifetime
from .delivery import Link, link_to
from .run import Run, checked_tags
from .session import Session
from .spool import Spool


def track(
    study: str | None = None,
    config: Any = None,
    *,
    seed: Any = None,
    tags: str | Iterable[str] | Mapping[str, str] = (),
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
    if seed is None and type(plain.get("seed")) is int and 0 <= plain["seed"] <= MAX_INTEGER:
        seed = plain["seed"]
    identity = {
        "study": None if resume is not None and study is None else check_name("study name", study),
        "config": None if resume is not None and config is None else plain,
        "seed": None if seed is None else natural("seed", seed),
        "dataset": None if dataset is None else check_name("dataset", dataset),
    }
    about: dict[str, Any] = {
        "tags": checked_tags(tags),
        "notes": notes and check_long("note", notes),
    }
    if (lease := finite("lease", lease)) < 1:
        raise InputError(f"The lease must be at least 1 second, but got {lease}.")
    if _rank():
        return Run(None)

    link, name = link_to(locate(db)), uuid.uuid4().hex[:12]
    trouble, where = _prepare(link), _provenance(link.location)
    if resume is None:
        run_id, step = str(uuid.uuid4()), 0
        owner = check_name("owner", provenance.owner())
        more = {"synthetic": bool(synthetic), "owner": owner, "at": time.time()}
        about["begin"] = identity | where | more
    else:
        run_id, step = _resume(link, check_name("run id", resume), identity, name, lease, where)
    session = Session(link, Spool.create(link.location, run_id, name), lease)
    if trouble:
        session.warn(trouble)
    session.add(**about)
    session.spool_now()  # so that the beginning precedes anything that a forked child writes
    run = Run(session, step)
    lifetime.watch(session, run._close)
    session.start()
    return run


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    rank = os.environ.get("RANK", "")  # as torchrun sets them
    return int(rank) if rank.isdigit() and "WORLD_SIZE" in os.environ else 0


def _prepare(link: Link) -> str | None:
    """Refuse a database that will never do; for one that is only away, give the reason."""
    try:
        link.open()
    except DamagedError:
        raise
    except UnavailableError as error:
        return str(error)
    for reason in link.adopt()[1]:
        warnings.warn(reason, stacklevel=3)
    return None


def _resume(
    link: Link, prefix: str, given: dict[str, Any], name: str, lease: float, where: dict[str, Any]
) -> tuple[str, int]:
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
        tracked.resume(connection, run["id"], name, lease, where)
        return run["run_id"], curves.next_step(connection, run["id"])


def _provenance(location: Location) -> dict[str, Any]:
    commit, dirty = _git(os.getcwd(), int(time.monotonic()))
    return {
        "host": socket.gethostname(),
        "git_commit": commit,
        "git_dirty": dirty,
        "versions": canonical_json(provenance.versions()),
        "command": storable(location.scrub(shlex.join(["python", *sys.orig_argv[1:]]))),
    }


@lru_cache(maxsize=1)
def _git(folder: str, second: int) -> tuple[str | None, bool | None]:
    """Asked at most once a second, since it takes longer than all the rest of a short run."""
    return provenance.commit()
