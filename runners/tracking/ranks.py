"""Which process of a distributed job writes its run."""

import os
import sys
import warnings

from .sending.session import Session

# Each names a task's place in its job. Alone, none says that the tasks train one model.
_TASK_VARIABLES = ("LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def follows() -> bool:
    """Whether this process is certainly a rank other than 0."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank())
    # As torchrun sets them; Lightning sets only the last two.
    names = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK"]
    return "WORLD_SIZE" in os.environ and any(map(_number, names))


def warn_if_unsure() -> bool:
    """Whether this may be a rank other than 0, or may be an independent task. If so, say so."""
    distributed = sys.modules.get("torch.distributed")
    known = distributed and distributed.is_available() and distributed.is_initialized()
    name = next(filter(_number, _TASK_VARIABLES), None)
    if name is None or known:
        return False
    warnings.warn(
        f"{name} is {_number(name)}, so this is one task of several, and it is recorded as a run "
        "of its own. If the tasks are ranks of one training, call worldlab.track after "
        "init_process_group, or on rank 0 alone.",
        stacklevel=3,
    )
    return True


def found_to_follow(session: Session) -> bool:
    """Whether a run that began before `torch.distributed` did has turned out not to be rank 0's."""
    session.follows = session.follows or (session.may_follow and follows())
    return session.follows


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
