"""List the commands, options, names and columns that users' programs can rely on."""

import dataclasses
import inspect
import json
import os
import re
import tempfile
from contextlib import chdir

import typer
from typer.testing import CliRunner

import worldlab
from worldlab.runners.cli import app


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
        if attribute.startswith("_") or _is_inherited(thing, attribute):
            continue
        if inspect.isfunction(member):
            yield from parameters(f"{name}.{attribute}", member)
        else:
            yield f"{name}.{attribute}"


def _is_inherited(thing, attribute):
    """Whether it comes from another library's class, and so changes with that library."""
    bases = (thing if inspect.isclass(thing) else type(thing)).__mro__
    return any(hasattr(b, attribute) for b in bases if not b.__module__.startswith("worldlab"))


def listing():
    """A line for each. It adds a run to the current database."""
    with worldlab.track("s", {"lr": 1}) as run:
        run.log({"loss": 1})
        for method in "ab":
            run.result("score", 1, method=method)

    with worldlab.open() as lab:
        objects = {name: getattr(worldlab, name) for name in dir(worldlab)}
        objects |= {"lab": lab, "table": lab.table("s"), "comparison": lab.compare("a", "b")}
        objects |= {"run": run, "channels": worldlab.Context(0).channels}
        frames = {
            "runs": lab.runs(),
            "results": lab.results(units=True),
            "curves": lab.curves(run.id),
            "table": objects["table"].frame,
            "compare": objects["comparison"].frame,
        }
    lines = [*commands(), *(line for pair in objects.items() for line in members(*pair))]
    lines += [f"lab.{name}: {column}" for name, frame in frames.items() for column in frame]
    for command in (["runs"], ["table", "s"], ["compare", "a", "b"]):
        first = json.loads(CliRunner().invoke(app, [*command, "--format=json"]).stdout)[0]
        lines += [f"worldlab {command[0]}: {column}" for column in first]
    return sorted(set(lines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ |= {"WORLDLAB_DB": "lab.db", "WORLDLAB_SPOOL": "spool"}
        print(*listing(), sep="\n")
