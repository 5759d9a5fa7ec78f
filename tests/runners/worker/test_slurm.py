import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import PASSWORD, program, unshare


def test_a_dry_run_prints_the_script_without_the_password(cli, tmp_path):
    arguments = "--array 5 --partition gpu --gpus 2 --cpus 3 --time 90 --memory 16 --dry-run --db"
    script = cli(
        "launch", "slurm", *arguments.split(), f"postgresql://lab:{PASSWORD}@127.0.0.1:1/x"
    ).out
    for option in (
        "array=0-4%5",
        "partition=gpu",
        "gres=gpu:2",
        "time=90",
        "mem=16G",
        "signal=USR2@60",
    ):
        assert f"#SBATCH --{option}\n" in script
    assert any(re.match("srun .*--cpus-per-task=3", line) for line in script.splitlines())
    assert (PASSWORD in script, list(tmp_path.iterdir())) == (False, [])
    assert "needs PostgreSQL" in cli("launch", "slurm", status=2).err
    assert (
        "Expected --partition"
        in cli("launch", "slurm", "--dry-run", "--partition", "a\nb", status=2).err
    )


@pytest.mark.slow
def test_a_study_completes_on_a_real_cluster_though_its_jobs_are_cancelled():
    for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip"):
        program(name)
    # When the first process of the namespace ends, so does every daemon and job in it.
    apart = unshare("--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
    paths = os.pathsep.join([str(Path(__file__).parents[3]), os.environ["PYTHONPATH"]])
    command = [*apart, "sh", "-c", '"$0" -m tests.support.cluster; exit $?', sys.executable]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr + "".join(
        f.read_text() for f in Path().glob("worldlab-slurm/*.out")
    )
