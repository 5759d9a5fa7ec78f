"""A study on a two-node Slurm cluster. Run it in namespaces of its own, as test_slurm does."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.data import ask
from tests.support.programs import PASSWORD, WORLDLAB, Postgres, until

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={here}/munge.socket
StateSaveLocation={here}/state
SlurmdSpoolDir={here}/spool-%n
SlurmctldPidFile={here}/controller.pid
SlurmdPidFile={here}/%n.pid
SlurmctldLogFile={here}/controller.log
SlurmdLogFile={here}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=lab Nodes=a,b Default=YES State=UP
"""


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def start_cluster(here):
    call("hostname", "localhost")
    call("ip", "link", "set", "lo", "up")
    call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or Slurm resolves no address
    (here / "slurm.conf").write_text(CONFIG.format(here=here))
    os.environ["SLURM_CONF"] = str(here / "slurm.conf")
    call("mungekey", f"--keyfile={here}/munge.key")
    files = [f"--{name}-file={here}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    call("munged", "--force", f"--socket={here}/munge.socket", *files)
    for daemon in (["slurmctld"], ["slurmd", "-N", "a"], ["slurmd", "-N", "b"]):
        call(*daemon)
    until(lambda: subprocess.getoutput("sinfo -h -o '%t %D'") == "idle 2")


def main():
    here = Path.cwd()
    start_cluster(here)
    with closing(Postgres()) as server:
        db = os.environ["WORLDLAB_DB"] = server.new_database()
        call(
            *WORLDLAB,
            "submit",
            "toy",
            "--seeds",
            "0,1,2,3",
            "--set",
            "act=wait",
            "--set",
            f"folder={here}",
        )
        # As inside an allocation. srun would refuse these, were they to reach the new jobs.
        os.environ.update(
            SLURM_JOB_ID="999", SLURM_CPU_BIND="mask_cpu:0xf0000000", SLURM_NTASKS="7"
        )
        jobs = call(
            *WORLDLAB, "launch", "slurm", "--array", "4", "--partition", "lab", "--time", "10"
        ).split()

        def resumed():
            return len(ask(db, "SELECT 1 FROM logs WHERE text LIKE 'starting at step 3%'"))

        until(
            lambda: (
                len(list(here.glob("pids-*"))) == 2
                and len(ask(db, "SELECT * FROM saved_states")) == 2
            )
        )
        assert sorted(call("squeue", "-h", "-t", "R", "-o", "%N").split()) == ["a", "b"]
        assert not [
            p
            for p in psutil.process_iter(["cmdline"])
            if PASSWORD in " ".join(p.info["cmdline"] or ())
        ]
        assert not [
            f
            for f in Path("worldlab-slurm").iterdir()
            if f.is_file() and PASSWORD.encode() in f.read_bytes()
        ]

        # The lease is a minute, so a run that starts again sooner was handed back.
        call("scancel", jobs[0])
        until(lambda: resumed() == 1, 45)
        call("scancel", "--signal=USR2", jobs[1])  # what Slurm sends before the time limit
        until(lambda: resumed() == 2, 45)
        (here / "gate").touch()
        until(lambda: not call("squeue", "-h"))
        assert ask(db, "SELECT value FROM v_results ORDER BY seed") == [
            (6.0,),
            (12.0,),
            (18.0,),
            (24.0,),
        ]
        assert ask(db, "SELECT sum(attempts), sum(losses) FROM runs") == [(6, 0)]

        Path("s.toml").write_text('command = ["python", "train.py", "{seed}"]\nseeds = [5]')
        Path("train.py").write_text(
            "import sys, worldlab as w\nw.track().result('x', int(sys.argv[1]))"
        )
        call("git", "init", "-q")
        call("git", "add", "train.py")
        call(*WORLDLAB, "submit", "s.toml")
        call(*WORLDLAB, "launch", "slurm", "--partition", "lab", "--allow-commands")
        until(lambda: ask(db, "SELECT value FROM v_results WHERE study = 's'") == [(5,)])
        assert "Slurm refused" in subprocess.getoutput(
            " ".join([*WORLDLAB, "launch slurm --partition absent"])
        )


if __name__ == "__main__":
    main()
