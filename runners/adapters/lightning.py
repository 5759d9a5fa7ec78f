"""`worldlab.LightningLogger`."""

import importlib
import inspect
import os
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar

from ...core.basics.extras import require
from ...db.engine.location import locate
from ..tracking import ranks, script
from ..tracking.run import Run
from ..tracking.sending.delivery import link_to
from ..tracking.sending.session import Session
from ..tracking.sending.spool import Spool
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
    Under `ddp_fork` and `ddp_spawn` the script's process holds the run, and rank 0 of each stage
    writes to its spool.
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
        # Chosen now, so that a copy of this logger writes to the same run.
        self._id: str = (given and given.id) or options.get("resume") or str(uuid.uuid4())
        self._may_exist = False
        self._monitor: str | None = None
        self._stored: tuple[str, int] | None = None
        # Once a Trainer has launched processes: the run's database, spool and config.
        self._lent: tuple[str, Path, dict[str, Any]] | None = None
        self._shift: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        launching = _before_launch()
        self._may_exist = True
        return vars(self) | {"_run": None, "_lent": self._lent if launching else None}

    @property
    def experiment(self) -> Run:
        """The run, for media, results and artifacts. It begins when it is first needed."""
        if self._lent and ranks.follows():
            return Run(None, self._lent[2])
        if self._lent and self._run is None:
            database, folder, config = self._lent
            spawned = Session(link_to(locate(database)), Spool(folder), 0, 0)
            spawned.after_fork()
            self._run = Run(spawned, config)
        if self._run is None or self._run._ended:
            if earlier := LightningLogger._latest:
                earlier._give_way(finished=bool(earlier._watch and earlier._watch.vouched_for))
            self._run = LightningLogger._latest = self._begin()
            self._id, self._may_exist = self._run.id or self._id, True
        if self._lent and self._run._session:
            self._run._stands_in = True
            self._run._session.take_up_step()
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
        """None leaves it to the Trainer's `default_root_dir`.

        `Trainer.log_dir` is this too, and LightningCLI needs it to be a folder that no other run
        has. So the Trainer is given the one that holds this run's checkpoints.
        """
        given = None if self._save_dir is None else os.fspath(self._save_dir)
        asker = sys._getframe(1)
        if asker.f_code.co_name != "log_dir" or not _is_lightnings(asker):
            return given
        root = given or asker.f_locals["self"].default_root_dir
        return os.path.join(root, self.name, self.version)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Add them to the run's config."""
        self.experiment.config.update(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Add a point to each curve."""
        run = self.experiment
        if self._lent and run._session and step is not None:
            if self._shift is None:
                # A launched fit leaves the script's Trainer at step 0, where its test then logs.
                testing = _caller("_test_impl") or _caller("_validate_impl")
                self._shift = max(run._session.next_step - step, 0) if testing else 0
            step += self._shift
        run.log(metrics, step)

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
        self._shift = None
        if self._run is None or self._run._ended or (self._lent and ranks.follows()):
            return
        if self._lent and self._run._session:
            self._run._session.hand_on_step()
        if status == "failed":
            error = sys.exc_info()[1] or RuntimeError("The Trainer failed.")
            self._run.__exit__(type(error), error, None)
        else:
            self._run.flush()
            if self._run._watch and status == "success":
                self._run._watch.vouched_for = True

    def _lend(self) -> None:
        """Let the processes that are about to be launched write to the run."""
        run = self.experiment
        if session := run._session:
            session.spool_now()
            session.hand_on_step()
            database = session.link.location.with_password()
            self._lent = (database, session.spool.folder, dict(run.config))
        if run._watch:  # this process is told only of a failure
            run._watch.vouched_for = True

    def _begin(self) -> Run:
        if not self._may_exist and not self._run:
            return track(self._study, self._config, _run_id=self._id, **self._options)
        options = {key: value for key, value in self._options.items() if key != "resume"}
        return track_as(self._id, self._study, self._config, resume=True, **options)[0]


def _before_launch() -> bool:
    """Whether a Trainer is starting its processes. If so, its runs begin here first.

    Lightning tells a logger nothing until they have started.
    """
    launch = _caller("launch")
    if not (launch and script.module_of(launch).endswith("launchers.multiprocessing")):
        return False
    # A forked process has the launch on its stack too, and may fork data loaders.
    trainer = None if _caller("_wrapping_function") else launch.f_locals.get("trainer")
    if trainer is None or trainer.node_rank:
        return False
    for logger in trainer.loggers:
        if isinstance(logger, LightningLogger):
            logger._lend()
    return True


def _caller(function: str) -> FrameType | None:
    """The frame of a function of Lightning's, if it is on this stack."""
    frames = script.stack(inspect.currentframe())
    return next((f for f in frames if f.f_code.co_name == function and _is_lightnings(f)), None)


def _is_lightnings(frame: FrameType) -> bool:
    return script.module_of(frame).partition(".")[0] in ("lightning", "pytorch_lightning")


os.register_at_fork(before=_before_launch)
