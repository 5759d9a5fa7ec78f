"""Read a tracking server, through MLflow's own client."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....core.basics.extras import require
from .records import Point, TheirRun


def read(uri: str) -> Iterator[TheirRun]:
    """Each experiment's runs, deleted ones too, the oldest first."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_CONFIGURE_LOGGING", "false")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    mlflow = require("mlflow", "Importing from a server")
    every = mlflow.entities.ViewType.ALL
    client = _asking(mlflow.MlflowClient, uri)
    which = {"run_view_type": every, "order_by": ["attributes.start_time ASC"]}
    for experiment in list(_pages(client.search_experiments, view_type=every)):
        for run in _pages(client.search_runs, [experiment.experiment_id], **which):
            info = run.info
            points = [
                Point(name, p.timestamp, p.step, p.value, getattr(p, "dataset_name", None) or "")
                for name in sorted(run.data.metrics)
                for p in _asking(client.get_metric_history, info.run_id, name)
            ]
            with tempfile.TemporaryDirectory() as folder:
                yield TheirRun(
                    id=info.run_id,
                    experiment=experiment.name,
                    deleted="deleted" in (info.lifecycle_stage, experiment.lifecycle_stage),
                    status=info.status,
                    user=info.user_id,
                    start_ms=info.start_time,
                    end_ms=info.end_time,
                    params=run.data.params,
                    tags=run.data.tags,
                    points=points,
                    folders=_downloaded(client, info.run_id, folder),
                )


def _downloaded(client: Any, run_id: str, folder: str) -> list[Path] | None:
    try:
        if _asking(client.list_artifacts, run_id):
            _asking(client.download_artifacts, run_id, "", folder)
    except InputError:
        return None
    return [Path(folder)]


def _pages(search: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
    token = None
    while True:
        page = _asking(search, *arguments, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _asking(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except Exception as error:  # each kind of server has errors of its own
        reason = " ".join(str(error).split())[:400].rstrip(".")
        raise InputError(f"MLflow cannot read the store: {reason}.") from None
