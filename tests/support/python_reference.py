"""Write docs/python.md from signatures and docstrings: `make reference`.

It reads the source and imports none of it, so the page is the same with or without the extras.
"""

import ast
import copy
import itertools
from pathlib import Path

import worldlab

PACKAGE = Path(worldlab.__file__).parent
SECTIONS = {
    "Tracking a script": "track Run Image Video Audio Histogram LightningLogger",
    "Testing a model": "evaluate check_model Episodes add_data Traits",
    "Reading the database": "open Lab ResultTable Compared PrintedChart EpisodeSet TrainingWindows",
    "Models": "Predictor Encoder WorldModel Trainable Compiler Executor HuggingFaceEncoder "
    "StableWorldModel",
    "Writing a test on episodes": "on_episodes RolloutConfig Scorer Forecaster Forecast Headline "
    "ratio Interval",
    "Writing any experiment": "Experiment Config Preset Metric Context Channels Result CurvePoint "
    "Artifact Bundle Unmeasured Claim Evidence Finding Plot",
    "Errors": "InputError ExperimentError",
}
OFFERED = {name: home for home, names in worldlab._HOMES.items() for name in names}
# Classes that users are handed, and cannot import.
RETURNED = {
    "Lab": "runners.api.lab",
    "ResultTable": "runners.api.lab",
    "Compared": "runners.api.lab",
    "PrintedChart": "dashboard.drawing.printed",
    "EpisodeSet": "core.episodes",
    "TrainingWindows": "core.episodes",
    "Forecast": "core.harness.asking.forecast",
    "Interval": "core.numerics.paired",
    "Channels": "core.contract.budget",
}
MADE_BY_WORLDLAB = {*RETURNED, "Run", "Context", "Scorer", "Forecaster", "Evidence"}
# Whatever the page lists is public, so these classes show only the members meant for users.
MEMBERS = {
    "EpisodeSet": "split windows",
    "HuggingFaceEncoder": "",
    "StableWorldModel": "",
    "LightningLogger": "experiment",
    "RolloutConfig": "horizon",
    "Scorer": "score summary windows true mean",
    "Forecaster": "forecast",
    "Config": "",
    "Forecast": "",
    "Experiment": "name question config run metrics protocol presets claims headlines plots "
    "on_card worlds",
    "Context": "save saved progress checkpoint rng",
    "Channels": "add grant spend",
    "Result": "method metric value n population split condition axis level unit",
    "Evidence": "value units has methods where",
    "Plot": "title kind metric artifact axis level split methods conditions about label log "
    "reference tolerance across",
}


def definition(name):
    home = PACKAGE / (OFFERED | RETURNED)[name].replace(".", "/")
    files = sorted(home.glob("*.py")) if home.is_dir() else [home.with_suffix(".py")]
    nodes = (node for file in files for node in ast.parse(file.read_text()).body)
    return next(node for node in nodes if getattr(node, "name", None) == name)


def signature(name, function):
    """Without `self`, private parameters and the parameters' types."""
    arguments = copy.deepcopy(function.args)
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    arguments.args = [each for each in arguments.args if each.arg not in ("self", "cls")]
    arguments.posonlyargs = [each for each in arguments.posonlyargs if each.arg != "self"]
    while arguments.kwonlyargs and arguments.kwonlyargs[-1].arg.startswith("_"):
        del arguments.kwonlyargs[-1], arguments.kw_defaults[-1]
    returns = ast.unparse(function.returns).strip("'")
    return f"{name}({ast.unparse(arguments)})" + ("" if returns == "None" else f" -> {returns}")


def is_shown(owner, name):
    return name in MEMBERS[owner].split() if owner in MEMBERS else not name.startswith("_")


def fields(node):
    """Each field's name, its default, and the docstring that follows it."""
    for field, after in itertools.pairwise([*node.body, None]):
        if isinstance(field, ast.AnnAssign):
            default = field.value and ast.unparse(field.value)
            if default and default.startswith(("field(", "lambda")):
                default = "..."
            yield field.target.id, default, after.value.value if type(after) is ast.Expr else ""


def constructor(node):
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if "dataclass" not in decorators:
        made = [each for each in node.body if getattr(each, "name", None) == "__init__"]
        return made and signature(node.name, made[0])
    parts = ["*"] * ("kw_only=True" in decorators)
    for name, default, _ in fields(node):
        if name == "_":
            parts.append("*")
        elif is_shown(node.name, name):
            parts.append(f"{name}={default}" if default else name)
    return f"{node.name}({', '.join(parts)})"


def members(node):
    yield from ((name, doc) for name, _, doc in fields(node) if doc and is_shown(node.name, name))
    for each in node.body:
        if isinstance(each, ast.FunctionDef) and is_shown(node.name, each.name):
            decorators = " ".join(map(ast.unparse, each.decorator_list))
            if "setter" not in decorators and "overload" not in decorators:
                name = each.name if "property" in decorators else signature(each.name, each)
                yield name, ast.get_docstring(each)


def section(name):
    node = definition(name)
    if isinstance(node, ast.FunctionDef):
        return f"### `{name}`\n\n`worldlab.{signature(name, node)}`\n\n{ast.get_docstring(node)}\n"
    call = name not in MADE_BY_WORLDLAB and constructor(node)
    parts = [f"### `{name}`", call and f"`worldlab.{call}`", ast.get_docstring(node)]
    parts += ["\n".join(f"- **`{each}`** {' '.join(doc.split())}" for each, doc in members(node))]
    return "\n\n".join(filter(None, parts)) + "\n"


def module(name):
    tree = ast.parse((PACKAGE / f"{name}.py").read_text())
    return f"## `worldlab.{name}`\n\n{ast.get_docstring(tree)}\n"


def page():
    parts = ["# Python\n\nWritten by `make reference` from the docstrings; a test keeps it true.\n"]
    parts += ["[The reference](reference.md) has the commands, their options and every setting.\n"]
    for heading, names in SECTIONS.items():
        parts += [f"## {heading}\n", *map(section, names.split())]
    return "\n".join([*parts, module("envs"), module("wandb")])


if __name__ == "__main__":
    print(page(), end="")
