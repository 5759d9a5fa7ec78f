"""Write docs/reference.md from the commands and configs themselves: `make reference`."""

import typer

from worldlab.core.analysis.requests.plot import PlotRequest
from worldlab.core.analysis.requests.shared import Request
from worldlab.core.analysis.requests.table import TableRequest
from worldlab.core.basics.dotted_keys import flatten, spell
from worldlab.core.basics.formats import to_markdown
from worldlab.core.datasets.readers.cluster_haptic import Features
from worldlab.core.datasets.readers.dataset_file import DatasetFile, SensorFile
from worldlab.core.episodes.readers.selection import FileRoles
from worldlab.core.episodes.readers.tables import EpisodesFile
from worldlab.core.experiments import registry
from worldlab.core.harness.config import EpisodesConfig
from worldlab.core.harness.panels.config import PanelsConfig
from worldlab.core.models.config import Model
from worldlab.core.settings.config import documented
from worldlab.core.studies.study_file import StudyFile
from worldlab.runners.cli import app
from worldlab.runners.paper import entries, numbers, paper_file

# Settings that name a function, which have no keys of their own to explain.
CODE = ("env.factory.", "env.registered_by.", "env.state.", "env.policy.", "invariant.")
VARIABLES = {
    "WORLDLAB_DB": "The database, unless --db is given",
    "WORLDLAB_OWNER": "Whose runs these are, instead of the login name",
    "WORLDLAB_SPOOL": "Where tracked scripts spool, instead of ~/.local/state/worldlab/spool",
    "WORLDLAB_URL": "The dashboard's address, for run.url, instead of http://127.0.0.1:8501",
    "WORLDLAB_WORK": "Where a worker runs commands, instead of ~/.local/state/worldlab/work",
    "WORLDLAB_SUBMITTED_FROM": "Given to a queued command: the folder that it was submitted from",
    "WORLDLAB_RUN_ID": "Given to a queued command: the id of its run",
    "WORLDLAB_READER": "The PostgreSQL role that users' queries run as",
    "WORLDLAB_READER_PASSWORD": "Its password",
    "WORLDLAB_WRITER_PASSWORD": "The password that db writer sets",
}


def commands(group=None, name="worldlab"):
    for word, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def table(columns, rows):
    """The first column is code, and backticks in the others stay."""
    lines = to_markdown(columns, [[f"\0{index}", *row[1:]] for index, row in enumerate(rows)])
    for index, row in reversed(list(enumerate(rows))):
        lines = lines.replace(f"\0{index} ", "`{}` ".format(row[0].replace("|", "\\|")))
    return lines.replace("\\`", "`").replace("\\_", "_")


def command_section(name, command):
    arguments = [each for each in command.params if not each.opts[0].startswith("-")]
    usage = " ".join([name, *(each.metavar or each.name.upper() for each in arguments)])
    rows = [[each.metavar, "", each.help] for each in arguments if each.help]
    for each in command.params:
        if each not in arguments and each.name != "db":
            spelt = each.get_help_record(typer.Context(command))[0]
            default = "" if each.default is None or each.is_flag else each.default
            rows.append([spelt, str(default), each.help or ""])
    options = f"\n{table(['Option', 'Default', 'Meaning'], rows)}" if rows else ""
    return f"### `{usage}`\n\n{command.help}\n{options}"


def settings(model, skip=(), known=None):
    shown = set(documented(known)) if known else set()
    rows = [row for row in documented(model) if not row[0].startswith(skip) and row not in shown]
    return table(["Key", "Default", "Meaning"], rows)


def options(request, names, before=()):
    rows = list(before)
    for each in (request.options()[name] for name in names):
        choices = f" One of: {', '.join(each.choices)}." if each.choices else ""
        rows.append(
            [each.name, spell(each.default) if each.default else "", each.meaning + choices]
        )
    return table(["Key", "Default", "Meaning"], rows)


def own_settings(experiment):
    known = EpisodesConfig if issubclass(experiment.config, EpisodesConfig) else None
    return settings(experiment.config, ("model.", "executor.", "env.", *CODE), known)


def page():
    parts = ["# Reference\n\nWritten by `make reference`; a test keeps it true.\n"]
    parts += ["## Commands\n\nEvery command that uses a database takes `--db PATH_OR_URL`.\n"]
    parts += [command_section(*each) for each in commands()]
    parts += ["## Environment\n", table(["Variable", "Meaning"], list(VARIABLES.items()))]
    parts += ["## Study files\n", settings(StudyFile), "## Dataset files\n", settings(DatasetFile)]
    parts += ["### A sensor's table of keys\n", settings(SensorFile)]
    features = [[key, spell(value)] for key, value in flatten(Features().model_dump()).items()]
    parts += ["### Cluster Haptic's features\n", table(["Key for --set", "Default"], features)]
    parts += ["### Episodes\n\nThe keys from `observations` on are also those of `--set`.\n"]
    parts += [settings(EpisodesFile), "For [flat rows](recordings.md), `--set` also takes:\n"]
    parts += [settings(FileRoles, known=EpisodesFile)]
    parts += ["## Paper files\n", settings(paper_file.PaperFile)]
    parts += ["### In a table, a figure or a number\n", options(Request, Request.options())]
    for section, request, own in (
        ("tables", TableRequest, None),
        ("figures", PlotRequest, None),
        ("queries", TableRequest, entries.Query),
        ("numbers", TableRequest, numbers.Number),
    ):
        names = [name for name in paper_file.OPTIONS[section] if name not in Request.options()]
        parts += [f"### `[{section}.NAME]`\n\n{(own or request).__doc__}\n"]
        parts += [options(request, names, documented(own) if own else ())]
    parts += ["## Experiments\n", "### `model`, in any of them\n", settings(Model)]
    parts += ["### On episodes\n\nEvery test on episodes, the point mass included, has these.\n"]
    parts += [settings(EpisodesConfig, ("model", *CODE))]
    for name in (name for name in registry.names() if "toy" not in name):
        experiment, *others = registry.under(name)
        presets = ", ".join(f"`{each}`" for each in experiment.presets) or "none"
        parts += [f"### `{name}`\n\n{experiment.question} Presets: {presets}.\n"]
        parts += [own_settings(experiment)]
        if name == "fusion":
            parts += ["On sensor tables it has these, and sensor-consistency's but `resamples`.\n"]
            parts += [settings(others.pop(0).config, known=PanelsConfig)]
        if others:
            parts += ["With `env`, or a `dataset` of episodes, it has these instead.\n"]
            parts += [own_settings(others[0])]
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
