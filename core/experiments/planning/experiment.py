"""The declaration of `planning`: its metrics, claims and plots."""

from dataclasses import replace
from functools import partial

from ...contract.claims import Claim, DivergedError, Evidence, Finding, NotMeasuredError
from ...contract.experiment import Headline, Preset
from ...contract.intervals import by_unit
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness import config as shared
from ...harness.config import BASELINES, DATA, ROLLOUTS
from ...harness.declaring import on_episodes
from ...numerics import paired
from ...numerics.arrays import Array
from .config import IDLE, RANDOM, PlanningConfig, too_near
from .scorer import Planning
from .trials import episode_of

LINEAR = BASELINES[2]
_OF_IDLE = "the squared distance of idle"

METRICS = (
    Metric("goal_error", "Squared distance from the goal at the end", "lower", _OF_IDLE),
    Metric(
        "success_rate", "Trials that end within the tolerance, of those that idle fails", "higher"
    ),
    Metric(
        "promised_error", "The goal_error that the model expected of its last plan", "", _OF_IDLE
    ),
    Metric("return", "The sum of the environment's rewards over an episode", "higher"),
    Metric("diverged_rate", "Trials in which the model diverged on a plan that was taken", "lower"),
    Metric("idle_distance", "How far idle ends from the goals, in standard deviations"),
    Metric("solved_by_idle", "Trials that idle solves too, which success_rate leaves out"),
)
PRESETS = {
    "quick": Preset(
        {"learned": {"updates": 500}, "windows": 20, "candidates": 64, "elites": 8, "rounds": 3},
        seeds=(0, 1, 2),
    ),
    "paper": shared.PRESETS["paper"],
}


def _score(config: PlanningConfig, method: str) -> Headline:
    metric = "return" if config.reward else "goal_error"
    return Headline(method, metric, axis="replan", level=config.replan[0])


def _by_episode(run: Evidence, own: Headline, other: Headline) -> list[Array]:
    """The trials of one episode are alike, and so count together."""
    if share := run.value(**vars(replace(own, metric="diverged_rate"))):
        raise DivergedError(f"{own.method} diverged in {share:.0%} of the trials")
    return by_unit(run, own, other, part_of=episode_of)


def _comes_nearer(own: Headline, other: Headline, run: Evidence) -> Finding:
    size, least = run.value(DATA, "idle_distance"), run.config["least_effect"]
    if size <= least:
        raise NotMeasuredError(too_near(size, least))
    found = paired.of_ratio(*_by_episode(run, own, other))
    figures = {"goal error": run.value(**vars(own)), other.method: run.value(**vars(other))}
    return Finding(found.under(1), figures, {"ratio": found})


def _gathers_more(own: Headline, other: Headline, run: Evidence) -> Finding:
    ours, theirs, sizes = _by_episode(run, own, other)
    if not (ours.any() or theirs.any()):
        raise NotMeasuredError("the environment gave no reward")
    found = paired.of_mean(ours - theirs, sizes)
    figures = {"return": run.value(**vars(own)), other.method: run.value(**vars(other))}
    return Finding(found.over(0), figures, {"difference": found})


def _rivals(config: PlanningConfig) -> tuple[str, ...]:
    return (RANDOM,) if config.reward else (IDLE, LINEAR)


def _claims(config: PlanningConfig) -> list[Claim]:
    test = _gathers_more if config.reward else _comes_nearer
    return [
        Claim(
            f"{model} plans better than {rival}",
            partial(test, _score(config, model), _score(config, rival)),
        )
        for model in config.models
        for rival in _rivals(config)
    ]


def _headlines(config: PlanningConfig) -> list[Headline]:
    metrics = ["return"] if config.reward else ["goal_error", "success_rate", "promised_error"]
    return [
        *(
            Headline(method, metric, axis="replan", level=level)
            for metric in metrics
            for level in config.replan
            for method in (IDLE, RANDOM, LINEAR, *config.models)
        ),
        *(replace(_score(config, each), metric="diverged_rate") for each in config.models),
        Headline(DATA, "solved_by_idle"),
    ]


def _plots(config: PlanningConfig) -> list[Plot]:
    along, least = partial(Plot, kind="sweep", axis="replan"), config.replan[0]
    paths = partial(Plot, "The paths", "rollouts", artifact=ROLLOUTS)
    went = f"Where the environment went under each method's actions, with replan = {least}"
    if config.reward:
        return [
            along("The return", metric="return"),
            Plot("Each episode", "units", "return", "replan", least),
            paths(about=f"{went}."),
        ]
    return [
        along(
            "Distance from the goal", metric="goal_error", log=True, about="Doing nothing scores 1."
        ),
        along("Goals reached", metric="success_rate"),
        Plot("Each trial", "units", "goal_error", "replan", least, log=True),
        paths(about=f"{went}, beside the goal."),
        along(
            "What each model expected",
            metric="promised_error",
            log=True,
            about="Where this is far under the distance, the planner exploits the model's errors.",
        ),
    ]


EXPERIMENT = on_episodes(
    name="planning",
    question="Does a model help to act?",
    config=PlanningConfig,
    scorer=Planning,
    metrics=METRICS,
    presets=PRESETS,
    worlds=["env", "built-in"],
    claims=_claims,
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (_score(config, model), _score(config, _rivals(config)[-1])),
)
