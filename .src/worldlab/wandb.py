"""W&B's common calls, recorded by worldlab: `import worldlab.wandb as wandb`.

It has `init`, `log`, `finish`, `save`, `define_metric`, `log_artifact`, `log_model`, `run`,
`config`, `summary`, `Artifact`, `Table`, `Image`, `Video`, `Audio`, `Histogram`, `Settings`,
`login` and `util.generate_id`. Any other name warns once when it is used, and does nothing.
"""

from types import SimpleNamespace
from typing import Any

from worldlab.runners.adapters.wandb import starting as _starting
from worldlab.runners.adapters.wandb import unsupported as _unsupported
from worldlab.runners.adapters.wandb.data_types import (
    Artifact,
    Audio,
    Histogram,
    Image,
    Table,
    Video,
)
from worldlab.runners.adapters.wandb.run import Run
from worldlab.runners.adapters.wandb.starting import init

__all__ = ["Artifact", "Audio", "Histogram", "Image", "Run", "Table", "Video", "finish", "init"]

Settings = dict
util = SimpleNamespace(generate_id=_starting.generate_id)


def _of_the_run(name: str) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if run := _starting.current():
            return getattr(run, name)(*args, **kwargs)
        return _unsupported.warn_once(f"wandb.{name}", "does nothing without wandb.init.")

    return call


log = _of_the_run("log")
save = _of_the_run("save")
define_metric = _of_the_run("define_metric")
log_artifact = _of_the_run("log_artifact")
log_model = _of_the_run("log_model")


def finish(exit_code: int | None = None, quiet: Any = None) -> None:
    """End the current run, if there is one."""
    if run := _starting.current():
        run.finish(exit_code)


def login(*args: Any, **kwargs: Any) -> bool:
    """There is nothing to log in to."""
    return True


def __getattr__(name: str) -> Any:
    run = _starting.current()
    if name == "run":
        return run
    if run and name in ("config", "summary"):
        return getattr(run, name)
    return "0" if name == "__version__" else _unsupported.stand_in("wandb", name)
