"""A script that a worker has started joins the worker's run.

It never touches the database: the worker reads its spool, and stores it under the run's lease.
"""

import json
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError
from ...core.basics.values import seed_in
from ...db.write.changes import Changes
from ...db.write.resumed import Place
from .sending.delivery import Link
from .sending.session import Session
from .sending.spool import Spool

VARIABLE = "WORLDLAB_QUEUED_RUN"
ID_VARIABLE = "WORLDLAB_RUN_ID"

# The worker holds the real lease. This only paces the dispatcher.
_LEASE_SECONDS = 30
# In the spool once any of the command's processes has joined.
_JOINED = "joined"


@dataclass
class QueuedRun:
    """What a worker tells its command: where to spool, and what the run was queued with.

    A script may resume the run, and the other fields carry over from one time to the next.
    """

    spool: str
    seed: int
    config: dict[str, Any]
    results: dict[Place, float] = field(default_factory=dict)
    latest: Session | None = None

    @property
    def run_id(self) -> str:
        """The id of the worker's run."""
        return Spool(Path(self.spool)).run_id

    def environment(self) -> dict[str, str]:
        """The variable by which `joined` finds it, and the id for a script to resume."""
        found = json.dumps([self.spool, self.seed, self.config])
        return {VARIABLE: found, ID_VARIABLE: self.run_id}

    def join(
        self, link: Link, seed: int | None, config: dict[str, Any], *, resumes: bool
    ) -> Session:
        """A session, unless the script is measuring another run than the one that was queued."""
        seed = seed_in(config) if seed is None else seed
        if seed not in (None, self.seed):
            raise InputError(
                f"This script has the seed {seed}, but its run was queued with {self.seed}. "
                f"Put {{seed}} in the study's command and use it, or else give seeds = [{seed}]."
            )
        queued_with = flatten(self.config)
        for key, value in flatten(config).items():
            asked = queued_with.get(key, value)
            if asked != value and {type(asked), type(value)} <= {int, float, bool}:
                raise InputError(
                    f"This script has {key} = {value}, but its run was queued with {asked}. "
                    "Name the two apart if both are right."
                )
        try:
            Path(self.spool, _JOINED).touch(exist_ok=resumes)
        except FileExistsError:
            raise InputError(
                "This command has already begun its run, and a second would overwrite it. Put "
                "the seeds and settings in the study file or, to go on with the same run, give "
                f"resume=os.environ[{ID_VARIABLE!r}]."
            ) from None
        except OSError:  # the disk is full, which the session will say
            pass
        next_step = self.latest.next_step if self.latest else 0
        self.latest = QueuedSession(link, Spool(Path(self.spool)), _LEASE_SECONDS, next_step)
        self.latest.take_up_step()
        return self.latest


def joined(resume: str | None = None) -> QueuedRun | None:
    """The run that a worker started this process for, unless the script resumes some other."""
    found = _parsed(text) if (text := os.environ.get(VARIABLE)) else None
    if found and (resume is None or found.run_id.startswith(str(resume))):
        return found
    return None


@lru_cache(maxsize=1)
def _parsed(text: str) -> QueuedRun:
    return QueuedRun(*json.loads(text))


class QueuedSession(Session):
    """Its records count as delivered once they are in the worker's spool."""

    def end(self, ending: dict[str, Any]) -> bool:
        """A later process of the command may go on with the run."""
        self.hand_on_step()
        return super().end(ending)

    def _deliver(self, *, last: bool) -> None:
        with self._lock:
            if self._spool_fails:  # this raises while the disk is full, and is called again
                self.spool.write(self._pending)
                self._pending, self._spool_fails = Changes(), False
