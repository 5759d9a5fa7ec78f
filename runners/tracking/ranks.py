"""Which process of a distributed job writes its run."""

import os
import socket
import sys

from .sending.session import Session

# Each names a task's place in its job. Alone, none says that the tasks train one model.
_TASK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")
# Tasks that were started together share these. Where there are none, they share a parent.
_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "PMIX_NAMESPACE")


def follows() -> bool:
    """Whether this process is certainly a rank other than 0."""
    if _is_distributed():
        return bool(sys.modules["torch.distributed"].get_rank())
    # As torchrun sets them; Lightning sets only the last two.
    names = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK"]
    return "WORLD_SIZE" in os.environ and any(map(_number, names))


def may_follow() -> bool:
    """Whether this may be a rank other than 0, or may be an independent task."""
    return not _is_distributed() and any(map(_number, _TASK_VARIABLES))


def task() -> str | None:
    """STEP/RANK, if this is one of several tasks that were started together and each write."""
    found = os.environ
    given = [name for name in _TASK_VARIABLES if name in found]
    if not given or ("WORLD_SIZE" in found and {"RANK", "LOCAL_RANK"} & set(found)):
        return None
    rank = next(filter(None, map(_number, given)), 0)
    if given == ["SLURM_PROCID"] and "SLURM_JOB_ID" in found and not rank:
        size = _number("SLURM_STEP_NUM_TASKS") or _number("SLURM_NTASKS")
        if size == 1 or not (size or "SLURM_STEP_ID" in found):  # a job's only task
            return None
    step = ".".join(found[name] for name in _STEP_VARIABLES if name in found)
    return f"{step or f'{socket.gethostname()}.{os.getppid()}'}/{rank}"


def found_to_follow(session: Session) -> bool:
    """Whether a run that began before `torch.distributed` did has turned out not to be rank 0's."""
    session.follows = session.follows or (session.may_follow and follows())
    return session.follows


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _is_distributed() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())
