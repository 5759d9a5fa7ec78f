"""The declaration of `permanence`, and its claims."""

from functools import partial

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Headline
from ...contract.intervals import ratio
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness.config import BASELINES, LAST_SEEN, ROLLOUTS
from ...harness.declaring import on_episodes
from ...worlds.point_mass.baselines import KALMAN, WALLS_AND_ACTIONS
from .config import PermanenceConfig
from .scorer import ORACLE, PATHS, Following

_UNITS = (
    "in its own units; with no condition, their mean in standard deviations of training steps, or "
    "on the point mass the position's in metres"
)
METRICS = (
    Metric("hidden_error", f"A quantity's distance from the truth while hidden, {_UNITS}", "lower"),
    Metric("reappearance_error", "The same at the first visible step, before seeing it", "lower"),
    Metric("final_hidden_error", "The same at the first usable gap's last hidden step", "lower"),
    Metric("gap_steps", "The length of those gaps"),
    Metric("switch_rate", "Scenes in which some object is taken for another", "lower", "scenes"),
    Metric("nll", "Negative log density of the hidden state, in nats", "lower"),
    Metric("coverage_90", "Hidden values inside their 90% interval", "", "values"),
    Metric("step_incoherence", "The size of the second difference of the predicted path"),
    Metric("memory_sensitivity", "The rise in hidden_error under a reset or a shorter context"),
    Metric("trained_with_resets", "1 if the model says that its training reset its memory"),
)
_BASELINES = (LAST_SEEN, *BASELINES[1:], KALMAN, WALLS_AND_ACTIONS)


def _on_card(config: object, model: str) -> tuple[Headline, Headline]:
    return Headline(model, "hidden_error"), Headline(LAST_SEEN, "hidden_error")


def _tracks(method: str, run: Evidence) -> Finding:
    found = ratio(run, *_on_card(None, method))
    error, last_seen = (run.value(each, "hidden_error") for each in (method, LAST_SEEN))
    figures = {"error": error, LAST_SEEN: last_seen}
    return Finding(found.under(run.config["error_mark"]), figures, {"ratio": found})


def _keeps_identities(method: str, run: Evidence) -> Finding:
    rate = run.value(method, "switch_rate")
    return Finding(rate < run.config["switch_mark"], {"switch rate": rate})


def _claims(config: PermanenceConfig) -> list[Claim]:
    tests = {"tracks hidden objects": _tracks}
    tests |= {"keeps identities": _keeps_identities} if config.scenes else {}
    return [
        Claim(f"{method} {does}", partial(test, method), control=method == LAST_SEEN)
        for method in (*(_BASELINES if config.world else ()), *config.models)
        for does, test in tests.items()
    ]


def _headlines(config: PermanenceConfig) -> list[Headline]:
    own = [f"{m}{part}" for m in config.models for part in ("", "/encode", "/floor")]
    metrics = ("hidden_error", "reappearance_error", "switch_rate", "coverage_90")
    return [
        *(Headline(m, metric) for metric in metrics for m in (*_BASELINES, *own, ORACLE)),
        *(Headline(method, "memory_sensitivity", "reset") for method in own),
    ]


PLOTS = (
    Plot(
        "Behind the band",
        "behind-the-band",
        artifact=PATHS,
        about="A test episode, and where each method put the mass while it was hidden.",
    ),
    Plot(
        "Error through the gap",
        "sweep",
        "hidden_error",
        "horizon",
        log=True,
        about="Only long gaps reach the late horizons, so the points rest on different gaps.",
    ),
    Plot("Error at reappearance", "sweep", "reappearance_error", "length", log=True),
    Plot(
        "Error by half-width",
        "sweep",
        "final_hidden_error",
        "half_width",
        about="At the last hidden step of each undriven episode's first usable gap. A wider band "
        "changes both how long gaps last and which episodes have one.",
    ),
    Plot("The length of those gaps", "sweep", "gap_steps", "half_width", methods=(ORACLE,)),
    Plot("Each episode", "units", "hidden_error", log=True),
    Plot("Predicted and true", "rollouts", artifact=ROLLOUTS, about="A gap of each episode."),
    Plot(
        "Identity",
        "seeds",
        "switch_rate",
        reference=("switch_mark", "pass mark"),
        about="A switch is taking one of several alike objects for another.",
    ),
    Plot(
        "Does it use its memory?",
        "seeds",
        "memory_sensitivity",
        reference=(0, "no memory"),
        about="How much worse it does when it starts afresh as the gap begins, which it may never "
        "have met in training.",
    ),
    Plot("With a shorter context", "sweep", "hidden_error", "context"),
)

EXPERIMENT = on_episodes(
    name="permanence",
    question="Does a model keep track of what it cannot see?",
    config=PermanenceConfig,
    scorer=Following,
    metrics=METRICS,
    claims=_claims,
    headlines=_headlines,
    plots=PLOTS,
    on_card=_on_card,
    demo={"trajectories": 200},
)
