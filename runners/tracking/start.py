"""Begin a tracked run, take one up again, or join the one that a worker is running."""

import os
import shlex
import socket
import time
import uuid
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError, unknown
from ...core.basics.hashing import canonical_json
from ...core.basics.tags import Tags, checked_tags
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import (
    MAX_SEED,
    config_json,
    finite,
    listed,
    natural,
    scalar,
    seed_in,
    shared_settings,
)
from ...core.settings import masks, provenance
from ...db.engine.database import DamagedError, UnavailableError
from ...db.engine.location import Location, locate
from ...db.write import curves, resumed
from . import notices, queued, ranks, script
from .capture.console import Console
from .capture.usage import Usage
from .configs import settings
from .run import Run
from .sending.delivery import Link, link_to
from .sending.dispatch import dispatcher_of
from .sending.session import Session
from .sending.spool import Spool

CAPTURED = ("console", "usage", "patch")
MAX_PATCH_BYTES = 10_000_000


@dataclass
class _Opened:
    """A session, and what its run has so far."""

    session: Session
    config: dict[str, Any]
    results: dict[resumed.Place, float] = field(default_factory=dict)
    name: str | None = None
    attempt: int = 1


def track(
    study: str | None = None,
    config: Any = None,
    *,
    seed: Any = None,
    name: str | None = None,
    ignore: str | Iterable[str] = (),
    tags: Tags = (),
    notes: str | None = None,
    dataset: str | None = None,
    synthetic: bool = False,
    resume: str | None = None,
    capture: bool | str | Iterable[str] = True,
    lease: float = 30,
    db: str | os.PathLike[str] | None = None,
    _run_id: str | None = None,
) -> Run:
    """Record this script as a run of `study`, or go on with the run whose id is `resume`.

    `config` is a dict, dataclass or namespace, or a config of pydantic, Hydra or ml_collections.
    The dotted keys in `ignore` are stored, but do not tell runs apart. `seed` is by default the
    config's own `seed`, which is left out of the config's hash. A negative seed means none.

    `tags` are names, or a dict of names and text. `dataset` names the data, which comparisons
    check, and `synthetic` says that it is generated. `capture` is True, False, or some of
    'console', 'usage' and 'patch'. A script that is silent for `lease` seconds is marked as lost.

    To `resume`, the database must be reachable, and any study, config or seed given must match.
    """
    plain, joined = settings(config), queued.joined(resume)
    if type(scalar(seed)) is int and scalar(seed) < 0:
        warnings.warn(f"The seed {seed} is taken to mean that the run has none.", stacklevel=2)
        seed = None
    is_new = resume is None and joined is None
    identity: dict[str, Any] = {
        "study": check_name("study name", study) if is_new or study is not None else None,
        "config": None if resume is not None and config is None else plain,
        "seed": None if seed is None else natural("seed", seed, MAX_SEED),
        "dataset": None if dataset is None else check_name("dataset", dataset),
    }
    ignored = sorted({check_name("ignored key", key) for key in listed(ignore)})
    about: dict[str, Any] = {
        "tags": checked_tags(tags),
        "name": None if name is None else check_name("run's name", name),
        "notes": None if notes is None else check_long("note", notes),
    }
    captured = _checked_capture(capture)
    if (lease := finite("lease", lease)) < 1:
        raise InputError(f"The lease must be at least 1 second, but got {lease}.")
    if ranks.follows():
        return Run(None, plain, name=name, db=None if db is None else os.fspath(db))

    link = link_to(locate(db))
    identity_too = {"synthetic": bool(synthetic), "ignored": ignored, "at": time.time()}
    if joined:
        # The worker keeps the command's output, and the code that it was submitted with.
        captured -= {"console", "patch"}
        session = joined.join(link, identity["seed"], plain, resumes=resume is not None)
        opened = _Opened(session, plain, joined.results)
        about |= {"begin": {"dataset": dataset, "synthetic": bool(synthetic)}, "config": plain}
        trouble = None
    else:
        trouble, where = _prepare(link, resume), _provenance(link.location)
        if not where["git_dirty"]:
            captured -= {"patch"}
        if resume is None:
            identity["seed"] = seed_in(plain) if seed is None else identity["seed"]
            owner = check_name("owner", provenance.owner())
            about["begin"] = identity | identity_too | where | {"owner": owner}
            about["begin"]["code"] = script.code()
            spool = Spool.create(link.location, _run_id or str(uuid.uuid4()))
            opened = _Opened(Session(link, spool, lease, 0), plain)
        else:
            opened = _resume(link, check_name("run id", resume), identity, lease, where)

    session = opened.session
    if trouble:
        session.warn(trouble)
    session.may_follow = is_new and ranks.may_follow()
    session.add(**about)
    _capture(opened, captured)
    session.spool_now()  # so that the beginning precedes anything that a forked child writes
    dispatcher_of(link).add(session)
    run = Run(session, opened.config, opened.results, name or opened.name)
    notices.give()
    return run


def _checked_capture(capture: bool | str | Iterable[str]) -> set[str]:
    if isinstance(capture, bool):
        return set(CAPTURED) if capture else set()
    for each in (names := listed(capture)):
        if each not in CAPTURED:
            raise InputError(unknown("thing to capture", each, CAPTURED))
    return set(names)


def _capture(opened: _Opened, captured: set[str]) -> None:
    session, location = opened.session, opened.session.link.location
    if "console" in captured:
        session.collectors.append(Console(location.scrub))
    if "usage" in captured:
        session.collectors.append(Usage())
    if "patch" in captured and (patch := script.patch()):
        if len(patch) > MAX_PATCH_BYTES:
            notices.post("The uncommitted changes are over 10 MB, and are not kept.")
            return
        prefix = f"attempt {opened.attempt}/" if opened.attempt > 1 else ""
        session.add(artifacts={prefix + provenance.PATCH: patch})


def _prepare(link: Link, resume: object) -> str | None:
    """Refuse a database that will never do; for one that is only away, give the reason."""
    try:
        link.open()
    except DamagedError:
        raise
    except UnavailableError as error:
        return str(error)
    adopted = link.adopt(files_of=None if resume is None else str(resume).strip().lower())
    for reason in [*adopted.problems, *adopted.blocked]:
        notices.post(reason)
    notices.give()  # now, since the run may yet be refused
    return None


def _resume(
    link: Link, prefix: str, given: dict[str, Any], lease: float, where: dict[str, Any]
) -> _Opened:
    """Begin another attempt."""
    from ...db.read import lookup  # only now, since a new run starts sooner without it

    dispatcher_of(link).flush(prefix)
    with link.write() as connection:
        run = lookup.find_run(connection, prefix)
        if not run["tracked"]:
            raise InputError(f"Run {prefix} is a worker's; `worldlab retry` runs it again.")
        for key, value in given.items():
            if value is not None and not _matches(run, key, value):
                raise InputError(
                    f"Run {prefix} has another {key}: {config_json(run[key]):.200}. "
                    "Leave it out, or begin a new run."
                )
        spool = Spool.create(link.location, run["run_id"])
        resumed.resume(connection, run["id"], spool.session, lease, where)
        session = Session(link, spool, lease, curves.next_step(connection, run["id"]))
        results = resumed.values_of(connection, run["id"])
        config = masks.restored(run["config"], given["config"] or {})
        return _Opened(session, config, results, run["name"], run["attempts"] + 1)


def _matches(run: dict[str, Any], key: str, given: Any) -> bool:
    """A config may lack what the run added later, and differ in what the run ignores."""
    if key != "config":
        return config_json(given) == config_json(run[key])
    masks.remember_surroundings()
    masks.remember_in(given)
    stored = flatten(masks.settings(run["config"]))
    return all(
        name in stored and config_json(value) == config_json(stored[name])
        for name, value in flatten(
            shared_settings(masks.settings(given), None, run["ignored"])
        ).items()
    )


def _provenance(location: Location) -> dict[str, Any]:
    commit, dirty = script.commit()
    return {
        "host": socket.gethostname(),
        "git_commit": commit,
        "git_dirty": dirty,
        "versions": canonical_json(provenance.versions()),
        "command": storable(location.scrub(shlex.join(script.command()))),
    }
