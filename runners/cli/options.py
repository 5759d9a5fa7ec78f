"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

Db = Annotated[
    str | None,
    Option(metavar="PATH_OR_URL", help="The database. Default: WORLDLAB_DB, else ./worldlab.db."),
]
Format = Annotated[
    Literal["table", "csv", "json", "markdown", "latex"], Option("--format", help="How to print.")
]
Where = Annotated[
    list[str] | None,
    Option(metavar="FILTER", help="Such as 'lr < 0.01 and split = test'; repeatable."),
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, or a unique start of it.")]
Runs = Annotated[
    list[str] | None, Argument(metavar="[RUN]...", help="Ids, or unique starts of them.")
]
Jobs = Annotated[
    int, Option(min=1, max=1024, metavar="N", help="Runs at once; they share the cores.")
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Port = Annotated[
    int | None,
    Option(min=1, max=65535, metavar="P", help="Default: the first free port from 8501."),
]

Target = Annotated[str, Argument(metavar="EXPERIMENT|STUDY.toml", help="What to run.")]
Preset = Annotated[str | None, Option(metavar="P", help="Start from a preset: quick or paper.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A TOML value, or bare text; repeatable."),
]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="One run for each.")]
Of = Annotated[
    str | None,
    Option(
        metavar="FILTER",
        help="Evaluate the model.checkpoint of each finished training run that matches.",
    ),
]
StudyName = Annotated[str | None, Option(metavar="NAME", help="The study that the runs join.")]
Force = Annotated[bool, Option("--force", help="Run anew what the study already has.")]
Allow = Annotated[
    list[str] | None,
    Option(metavar="MODULE", help="A module or package that configs may name; repeatable."),
]
AllowCommands = Annotated[
    bool,
    Option("--allow-commands", help="Run queued commands, which can do whatever you can."),
]
Lease = Annotated[
    float,
    Option(
        min=1,
        max=86_400,
        metavar="SECONDS",
        help="Silence after which others take a worker's runs.",
    ),
]

Priority = Annotated[
    int, Option(min=-1_000_000, max=1_000_000, metavar="N", help="Higher goes first.")
]
Needs = Annotated[Literal["cpu", "cuda"] | None, Option(help="The device that a worker must have.")]
TimeLimit = Annotated[
    float | None, Option(min=1, max=1e9, metavar="SECONDS", help="For each attempt.")
]
MemoryLimit = Annotated[
    float | None, Option(min=1, max=1e9, metavar="MB", help="For each attempt.")
]
