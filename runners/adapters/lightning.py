"""`worldlab.LightningLogger`."""

import importlib
import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any, ClassVar

from ...core.basics.extras import require
from ..tracking.run import Run
from ..tracking.start import track
from .chosen_ids import track_as

BEST = "best.ckpt"


def _base() -> Any:
    """Lightning comes under two names, and a Trainer takes only a logger of its own."""
    if "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
        return importlib.import_module("pytorch_lightning.loggers").Logger
    return require("lightning", "LightningLogger").pytorch.loggers.Logger


_Logger: Any = _base()


class LightningLogger(_Logger):  # type: ignore[misc]
    """Records a Trainer's metrics, hyperparameters and best checkpoint as one run.

    `study` and `options` are as for `worldlab.track`, or `study` is a run that you have begun.
    The run stays open for `trainer.test`, until the script ends or the next logger begins.
    """

    _latest: ClassVar[Run | None] = None

    def __init__(
        self,
        study: str | Run | None = None,
        config: Any = None,
        *,
        best_checkpoint: bool = True,
        save_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        given = study if isinstance(study, Run) else None
        self._study, self._run = None if isinstance(study, Run) else study, given
        self._config, self._options = config, options
        self._best_checkpoint, self._save_dir = best_checkpoint, save_dir
        # Chosen now, so that a process which is spawned with this logger writes to the same run.
        self._id: str = (given and given.id) or options.get("resume") or str(uuid.uuid4())
        self._may_exist = False
        self._monitor: str | None = None
        self._stored: tuple[str, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        self._may_exist = True
        return vars(self) | {"_run": None}

    @property
    def experiment(self) -> Run:
        """The run, for media, results and artifacts. It begins when it is first needed."""
        if self._run is None or self._run._ended:
            if earlier := LightningLogger._latest:
                earlier.finish()
            self._run = LightningLogger._latest = self._begin()
            self._id, self._may_exist = self._run.id or self._id, True
        return self._run

    @property
    def name(self) -> str:
        """Lightning keeps checkpoints in SAVE_DIR/NAME/VERSION."""
        return "worldlab-checkpoints"

    @property
    def version(self) -> str:
        """The start of the run's id."""
        return self._id[:8]

    @property
    def save_dir(self) -> str | None:
        """None leaves it to the Trainer's `default_root_dir`."""
        return None if self._save_dir is None else os.fspath(self._save_dir)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Add them to the run's config."""
        self.experiment.config.update(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Add a point to each curve."""
        self.experiment.log(metrics, step)

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        """Store the best checkpoint whenever there is a new one.

        Of several callbacks, the first that monitors a metric decides. Without one it is the last.
        """
        file = checkpoint_callback.best_model_path
        if not (self._best_checkpoint and file and os.path.isfile(file)):
            return
        self._monitor = self._monitor or checkpoint_callback.monitor
        if checkpoint_callback.monitor != self._monitor:
            return
        if self._stored != (now := (file, os.stat(file).st_mtime_ns)):
            self.experiment.artifact(file, BEST)
            self._stored = now

    def finalize(self, status: str) -> None:
        """Lightning calls this after each of fit, validate and test."""
        if self._run is None or self._run._ended:
            return
        if status == "failed":
            error = sys.exc_info()[1] or RuntimeError("The Trainer failed.")
            self._run.__exit__(type(error), error, None)
        else:
            self._run.flush()

    def _begin(self) -> Run:
        if not self._may_exist and not self._run:
            return track(self._study, self._config, _run_id=self._id, **self._options)
        options = {key: value for key, value in self._options.items() if key != "resume"}
        return track_as(self._id, self._study, self._config, resume=True, **options)[0]
