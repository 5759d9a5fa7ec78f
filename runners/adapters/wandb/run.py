"""What `wandb.init` gives: W&B's calls, made on a tracked run."""

import glob
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ....core.basics.values import natural, number
from ...tracking import run as tracking
from ...tracking.configs import settings
from ...tracking.live_config import LiveConfig
from .data_types import Artifact, Table, Wrapped
from .summary import Summary
from .unsupported import Nothing, forgiving, stand_in, warn_once


class Config(LiveConfig):
    """A run's own config, with W&B's further methods."""

    def __init__(self, own: LiveConfig) -> None:
        vars(self).update(vars(own))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (LiveConfig(self._values),)

    def update(self, values: Any = None, /, *flags: Any, **more: Any) -> None:
        """Any setting may change, whether or not `allow_val_change` is given."""
        more.pop("allow_val_change", None)
        with forgiving("A change to wandb.config"):
            super().update(values, **more)

    def setdefaults(self, values: Any) -> None:
        """Add those settings that it lacks."""
        with forgiving("A change to wandb.config"):
            self.update({key: value for key, value in settings(values).items() if key not in self})

    def as_dict(self) -> dict[str, Any]:
        """The settings as a plain dict."""
        return dict(self)


class Run:
    """`tracked` is worldlab's own run, for results with a method, budgets and the like."""

    def __init__(
        self, tracked: tracking.Run, about: dict[str, Any], tags: tuple[str, ...], resumed: bool
    ) -> None:
        self.tracked, self.resumed, self.disabled = tracked, resumed, tracked.id is None
        self.id, self.project, self.entity = about["id"], about["project"], about["entity"]
        self.group, self.job_type = about["group"], about["job_type"]
        self.offline, self.sweep_id = False, None
        self.config, self.summary = Config(tracked.config), Summary(tracked, resumed=resumed)
        self.step = self.starting_step = tracked._session.next_step if tracked._session else 0
        self._tags, self._notes = tags, about["notes"]
        self._folder: str | None = None
        self._saved: dict[tuple[str, str], None] = {}
        tracked._before_end += [self.summary._store_statistics, self._store_files]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.tracked.__exit__(kind, error, trace)

    def __getattr__(self, name: str) -> Nothing:
        return stand_in("wandb", name)

    @property
    def name(self) -> str:
        """What lists call the run."""
        return self.tracked.name or self.id[:8]

    @name.setter
    def name(self, name: str) -> None:
        with forgiving("The run's name"):
            self.tracked.name = name

    @property
    def notes(self) -> str | None:
        """The run's notes."""
        return self._notes

    @notes.setter
    def notes(self, text: str) -> None:
        with forgiving("The run's note"):
            self.tracked.note(text)
            self._notes = text

    @property
    def tags(self) -> tuple[str, ...]:
        """Assigning adds tags. `worldlab edit` removes one."""
        return self._tags

    @tags.setter
    def tags(self, names: Any) -> None:
        if set(self._tags) - set(names):
            warn_once("Removing a tag")
        with forgiving("A tag"):
            self.tracked.tag(*names)
            self._tags = tuple(names)

    @property
    def url(self) -> str | None:
        """The run's page on the dashboard."""
        return self.tracked.url

    def get_url(self) -> str | None:
        """The same as `url`."""
        return self.url

    @property
    def dir(self) -> str:
        """A folder whose files become artifacts when the run ends."""
        if self._folder is None:
            os.makedirs(within := os.path.abspath("worldlab-files"), exist_ok=True)
            self._folder = tempfile.mkdtemp(prefix=f"{(self.tracked.id or 'run')[:8]}-", dir=within)
        return self._folder

    def log(self, data: Mapping[Any, Any], step: Any = None, commit: Any = None, **_: Any) -> None:
        """Add to the current step, and with `commit` go on to the next.

        `commit` is true by default unless a `step` is given. A step that has passed is dropped.
        """
        with forgiving("A call of wandb.log"):
            if step is not None:
                if (step := natural("step", step)) < self.step:
                    warn_once("Logging to a step that has passed", "is dropped, as in W&B.")
                    return
                self.step = step
            self._log(data)
            self.step += bool(step is None if commit is None else commit)

    def define_metric(
        self,
        name: str,
        step_metric: Any = None,
        step_sync: Any = None,
        hidden: Any = None,
        summary: str | None = None,
        goal: str | None = None,
        **_: Any,
    ) -> None:
        """Each statistic in `summary` becomes the result NAME.STATISTIC."""
        if step_metric:
            warn_once("define_metric(step_metric=)", "changes no axis; that metric is a curve too.")
        if summary:
            self.summary._define(name, summary, goal)

    def save(self, glob_str: Any = None, base_path: Any = None, policy: str = "live") -> list[str]:
        """Store the files that match. Unless `policy` is 'now', store them again at the end."""
        if glob_str is None:
            return []
        pattern = os.path.abspath(glob_str)
        usual = os.path.dirname(pattern) if os.path.isabs(glob_str) else "."
        wanted = (pattern, os.path.abspath(base_path or usual))
        if policy != "now":
            self._saved[wanted] = None
        return [] if policy == "end" else self._save(*wanted)

    def log_artifact(
        self, artifact_or_path: Any, name: str | None = None, *about: Any, **_: Any
    ) -> Any:
        """Store an Artifact's files as versions of the current step, or a file or folder."""
        files = {name: artifact_or_path}
        if isinstance(artifact := artifact_or_path, Artifact):
            files = {f"{artifact.name}/{file}": source for file, source in artifact.sources.items()}
        for file, source in files.items():
            with forgiving(f"The artifact {file or source!r:.100}"):
                self.tracked.artifact(source, file, step=self.step)
        return artifact if isinstance(artifact, Artifact) else Artifact(name or "")

    def log_model(self, path: Any, name: str | None = None, *about: Any, **_: Any) -> None:
        """As `log_artifact`."""
        self.log_artifact(path, name)

    def finish(self, exit_code: int | None = None, quiet: Any = None) -> None:
        """End the run. An exit code other than 0 means that it failed."""
        self.tracked.finish("failed" if exit_code else None)

    def _log(self, data: Mapping[Any, Any]) -> None:
        numbers = {}
        for name, value in self.summary._flattened(data).items():
            if type(value) is float:
                numbers[name] = value
                continue
            with forgiving(f"The logged {name!r}"):
                if isinstance(value, Table):
                    self.tracked.artifact(value.csv(), f"{name}.csv", step=self.step)
                elif isinstance(value, Nothing) or value is None:
                    continue
                elif isinstance(value, int) or hasattr(value, "item"):
                    numbers[name] = number("value", value)
                else:
                    self.tracked.log({name: _unwrapped(value)}, self.step)
        self.tracked.log(numbers, self.step)
        self.summary._logged(numbers)

    def _save(self, pattern: str, base: str) -> list[str]:
        files = [pattern] if os.path.isfile(pattern) else sorted(glob.glob(pattern, recursive=True))
        for file in filter(os.path.isfile, files):
            name = Path(file).relative_to(
                base if Path(file).is_relative_to(base) else Path(file).parent
            )
            with forgiving(f"The file {file}"):
                self.tracked.artifact(file, name.as_posix())
        return files

    def _store_files(self) -> None:
        own = (
            [(os.path.join(glob.escape(self._folder), "**"), self._folder)] if self._folder else []
        )
        for pattern, base in [*self._saved, *own]:
            self._save(pattern, base)


def _unwrapped(value: Any) -> Any:
    """worldlab's own media. One that could not be made has had its warning, and is left out."""
    if isinstance(value, list | tuple) and any(isinstance(each, Wrapped) for each in value):
        return [each for each in map(_unwrapped, value) if each is not None] or None
    return value.media if isinstance(value, Wrapped) else value
