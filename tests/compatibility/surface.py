"""List the public surface of the installed worldlab: `python -m tests.compatibility.surface`.

It uses only public names and commands, so it runs against any release. Its output for each
release is kept beside it, named for its commit or for its schema.
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import worldlab
from worldlab.runners.cli import app

PRESETS = {
    "sensor-consistency": ["quick", "paper"],
    "action-order": ["quick", "paper", "budget-curve"],
    **dict.fromkeys(
        ["fusion", "probe", "permanence", "constraints", "intervention"], ("quick", "paper")
    ),
}
SUBMITTED = [
    *([name, "--preset", preset] for name, presets in PRESETS.items() for preset in presets),
    ["intervention", "--set=model=hashed_model:Model", "--no-check"],
    ["toy", "--set=scale=2"],
    ["toy-sequel"],
]
TRACKED = [
    {"config": {"lr": 1}},
    {"config": {"lr": 1.0}},
    {"config": {"lr": None, "name": "", "layers": [1, 2], "clip": float("inf")}},
    {"config": {"seed": 3, "lr": 0.1}},
    {"config": {"train": {"seed": 3}}, "seed": 3},
    {"config": {"é": "筷"}, "dataset": "d", "synthetic": True},
]


def commands(command=None, name="worldlab"):
    """Each command's arguments and options, with the choices and default of each."""
    command = command or typer.main.get_command(app)
    for parameter in command.params:
        usage = (parameter.get_help_record(typer.Context(command)) or [""])[0]
        for spelling in parameter.opts:
            yield f"{name} {spelling} = {parameter.default}"
            for choice in re.findall(r"(?<=\|)\w+|\w+(?=\|)", usage):
                yield f"{name} {spelling} {choice}"
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}")


def parameters(name, function):
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        positional = each.kind is each.POSITIONAL_OR_KEYWORD
        yield f"{name}({each.name})" + (f" at {position}" if positional else "")


def members(name, thing):
    """A function's parameters, or the fields, attributes and methods of a class or an object."""
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
        return
    yield name
    if dataclasses.is_dataclass(thing):
        yield from parameters(name, thing)
    for attribute in dir(thing):
        member = inspect.getattr_static(thing, attribute)
        if attribute.startswith("_") or attribute in dir(worldlab.Config):
            continue
        if str(getattr(member, "__module__", "")).startswith("torch"):  # inherited, and not ours
            continue
        if inspect.isfunction(member):
            yield from parameters(f"{name}.{attribute}", member)
        else:
            yield f"{name}.{attribute}"


def surface(run_command, retuned):
    """`run_command(*arguments)` gives what that command prints. It fills the current database.

    `retuned` has, by experiment, the settings that undo a later change to its presets.
    """
    Path("hashed_model.py").write_text("class Model:\n    pass\n")
    for arguments in SUBMITTED:
        as_it_was = [f"--set={each}" for each in retuned.get(arguments[0], ())]
        run_command("submit", *arguments, *as_it_was, "--seeds=0", f"--study={' '.join(arguments)}")
    for index, arguments in enumerate(TRACKED):
        with worldlab.track(f"tracked {index}", **arguments) as run:
            run.log({"loss": 1})
            for method in "ab":
                run.result("score", 1, method=method)

    with worldlab.open() as lab:
        objects = {name: getattr(worldlab, name) for name in dir(worldlab)}
        objects |= {"lab": lab, "table": lab.table("tracked 0"), "run": run}
        objects |= {"comparison": lab.compare("a", "b", studies="tracked 4")}
        objects |= {"channels": worldlab.Context(0).channels}
        frames = {
            "runs": lab.runs("tracked 0"),
            "results": lab.results(units=True),
            "curves": lab.curves(run.id),
            "table": objects["table"].frame,
            "compare": objects["comparison"].frame,
        }
        columns = [f"lab.{name}: {column}" for name, frame in frames.items() for column in frame]
        hashes = lab.sql("SELECT DISTINCT study, config_hash FROM v_runs").to_numpy()
    for command in (["runs"], ["table", "tracked 0"], ["compare", "a", "b", "--study=tracked 4"]):
        first = json.loads(run_command(*command, "--format=json"))[0]
        columns += [f"worldlab {command[0]}: {column}" for column in first]
    return {
        "commands": sorted(commands()),
        "python": sorted(line for pair in objects.items() for line in members(*pair)),
        "columns": sorted(columns),
        "hashes": sorted(f"{study}: {config_hash}" for study, config_hash in hashes),
    }


def _in_a_process(*arguments):
    command = [sys.executable, "-m", "worldlab", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1] / "support" / "plugin")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"WORLDLAB_DB": "lab.db", "WORLDLAB_SPOOL": "spool"}
        print(json.dumps(surface(_in_a_process, {}), indent=1, ensure_ascii=False))
