"""Workers as a Slurm job array. Slurm places them; the database still hands out the runs."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.basics.errors import InputError
from ...core.basics.extras import require
from ...db.engine.location import VARIABLE, Location

_WARNING_SECONDS = 60
# Not those that say which cluster to ask, nor the SBATCH_ defaults that a user has chosen.
_OF_AN_ALLOCATION = re.compile("SLURM_(?!CONF|CLUSTERS|JWT)|SLURMD_|SRUN_|SUBMITIT_")


@dataclass(frozen=True)
class Request:
    """What each of the `array` jobs asks Slurm for."""

    array: int
    minutes: int
    cpus: int
    gpus: int
    memory_gb: int | None
    partition: str | None
    account: str | None
    folder: Path


def script(request: Request) -> str:
    """The batch script that `launch` would submit. It needs no Slurm."""
    executor = _executor(request, offline=True)
    if request.array > 1:
        executor.parameters["map_count"] = request.array
    return executor._make_submission_file_text(executor._submitit_command_str, "")


def launch(request: Request, location: Location, arguments: Sequence[str]) -> list[str]:
    """Submit `worldlab worker ARGUMENTS` as each job, and give the jobs' ids.

    The database's URL travels in the environment, which sbatch hands on, and in no file of ours.
    """
    executor = _executor(request, offline=False)
    from submitit.core.utils import FailedJobError

    os.environ[VARIABLE] = location.with_password()
    if "SLURM_JOB_ID" in os.environ:  # or the new jobs would take this one's settings for theirs
        for name in [name for name in os.environ if _OF_AN_ALLOCATION.match(name)]:
            del os.environ[name]
    try:
        jobs = executor.map_array(_work, [list(arguments)] * request.array)
    except (FailedJobError, OSError) as error:
        raise InputError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
    return [job.job_id for job in jobs]


def _work(arguments: list[str]) -> None:
    """Become a worker, which hands its runs back on scancel's SIGTERM and the limit's SIGUSR2."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "worldlab", "worker", *arguments])


def _executor(request: Request, *, offline: bool) -> Any:
    for option, value in (("partition", request.partition), ("account", request.account)):
        if value is not None and not re.fullmatch(r"[\w.,@-]+", value):
            raise InputError(f"Expected --{option} as a name that Slurm knows, but got {value!r}.")
    require("submitit", "Slurm")
    import submitit

    if not offline and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("sbatch and srun are not on PATH; launch from a node of the cluster.")

    class Anywhere(submitit.SlurmExecutor):
        @classmethod
        def affinity(cls) -> int:
            return 2

    executor = Anywhere(request.folder.resolve())
    optional = {
        "partition": request.partition,
        "account": request.account,
        "gres": request.gpus and f"gpu:{request.gpus}",
        "mem": request.memory_gb and f"{request.memory_gb}G",
    }
    executor.update_parameters(
        job_name="worldlab",
        time=request.minutes,
        cpus_per_task=request.cpus,
        # srun did not inherit it from Slurm 22.05 until 23.11.
        srun_args=[f"--cpus-per-task={request.cpus}"],
        signal_delay_s=_WARNING_SECONDS,
        array_parallelism=request.array,
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={"export": "ALL"},
        **{key: value for key, value in optional.items() if value},
    )
    return executor
