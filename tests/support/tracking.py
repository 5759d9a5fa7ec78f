"""Tracked runs for a test, in one line each."""

import worldlab


def track(study="s", config=None, seed=None, *, status="succeeded", budget=None, curves=(), **how):
    """One run. `results` maps a metric to a value, and other keywords go to each `result`."""
    results, run_options = how.pop("results", {}), how.pop("options", {})
    run = worldlab.track(study, config, seed=seed, **run_options)
    if budget is not None:
        run.budget(how.get("method", ""), **budget)
    for metric, value in results.items():
        run.result(metric, value, **how)
    for name in curves:
        for value in curves[name]:
            run.log({name: value}, method=how.get("method", ""))
    run.finish(status)
    return run.id


def seeds(values, config=None, study="s", metric="loss", **how):
    """A run for each value, with the seeds 0, 1 and so on."""
    return [
        track(study, config, seed, results={metric: value}, **{"better": "lower"} | how)
        for seed, value in enumerate(values)
    ]
