"""Fill the MLflow store at an address, with whichever MLflow is installed, and print the run ids.

The databases in `stores/` were made by this, under the versions in their names.
"""

import os
import sys

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")

import mlflow

client = mlflow.MlflowClient(sys.argv[1])
study = client.create_experiment("a_b&c%", "/artifacts" if "sql" in sys.argv[1] else None)
for seed, status in enumerate(["FINISHED", "FINISHED", "FAILED", "KILLED", None, "FINISHED"]):
    run = client.create_run(study, 1_700_000_000_000 + seed, {"gpu": "a100"}).info.run_id
    for key, value in {"seed": seed, "lr": 1e-5, "id": "007", "decay": "1e-2"}.items():
        client.log_param(run, key, value)
    for step, value in enumerate([3, float("nan"), float("inf"), 1, 2 + seed]):
        client.log_metric(run, "val/loss", value, step=step)
        client.log_metric(run, "stepless", step, timestamp=step)
    if status:
        client.set_terminated(run, status)
    print(run)
client.delete_run(run)

folds = client.create_experiment("folds", "/artifacts" if "sql" in sys.argv[1] else None)
for fold in (1, 2, 3):
    run = client.create_run(folds, 1_700_000_001_000 + fold).info.run_id
    client.log_param(run, "seed", 42)
    client.log_metric(run, "error", fold / 10)
    client.set_terminated(run)

if hasattr(client, "create_logged_model"):
    both = client.create_experiment("datasets", "/artifacts" if "sql" in sys.argv[1] else None)
    run = client.create_run(both, 1_700_000_002_000).info.run_id
    model = client.create_logged_model(both, source_run_id=run).model_id
    for dataset, value in (("train set", 0.9), ("test", 0.6)):
        about = {"dataset_name": dataset, "dataset_digest": "d", "model_id": model}
        client.log_metric(run, "accuracy", value, step=7, synchronous=True, **about)
    client.set_terminated(run)
