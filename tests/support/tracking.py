"""Tracked runs for a test, in one line each, and scripts that track."""

import os
import subprocess
import sys
from glob import glob
from pathlib import Path

import worldlab

BEGIN = "import os, sys, time, worldlab\nrun = worldlab.track('s')\nrun.log({'x': 1})\n"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def script(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )


def spooled():
    """The files that wait. Unlike Path.glob, this bears a folder that goes meanwhile."""
    return list(map(Path, glob(f"{os.environ['WORLDLAB_SPOOL']}/*/*/*.json")))


def track(study="s", config=None, seed=None, *, status="succeeded", budget=None, curves=(), **how):
    """One run. `results` maps a metric to a value, and other keywords go to each `result`."""
    results, run_options = how.pop("results", {}), how.pop("options", {})
    run = worldlab.track(study, config, seed=seed, **run_options)
    if budget is not None:
        run.budget(how.get("method", ""), **budget)
    for metric, value in results.items():
        run.result(metric, value, **how)
    for name in curves:
        for value in curves[name]:
            run.log({name: value}, method=how.get("method", ""))
    run.finish(status)
    return run.id


def seeds(values, config=None, study="s", metric="loss", **how):
    """A run for each value, with the seeds 0, 1 and so on."""
    return [
        track(study, config, seed, results={metric: value}, **{"better": "lower"} | how)
        for seed, value in enumerate(values)
    ]


def commit_all():
    """Make the current folder a repository, with all that is in it committed."""
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "Add files"]):
        subprocess.run(["git", *arguments], check=True)
