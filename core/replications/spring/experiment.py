"""The declaration of `action-order`, and its claims."""

from collections.abc import Callable
from functools import partial

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Generated, Headline, Preset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...experiments.action_order import QUESTION
from ...models.config import own_methods
from . import scoring
from .config import PREDICTIONS, TEST_PROGRAMS, OrderConfig

PAPER_UPDATES, QUICK_UPDATES = 30_000, 3000

_TOLD = {"shared-ode": ", which is told that the force enters linearly,"}

METRICS = (
    *scoring.METRICS,
    Metric(
        "zero_relative_mse",
        "Test error against the model's own with no coordinate; the gate's measure",
        "lower",
        "error of the same model's zero-coordinate prediction",
    ),
    Metric(
        "last_nmse",
        "nmse of the last checkpoint, rather than the one chosen on dev",
        "lower",
        scoring.DENOMINATOR,
    ),
    Metric("chosen_update", "The update at which the chosen checkpoint was taken"),
    Metric("order_effect", "RMS difference between the true AB and BA responses"),
    Metric("response_sensitivity", "RMS change of the test response between adjacent levels"),
    Metric("unyielded", "Entities whose slider that pulse does not move"),
)


def _beats_whole_program(method: str, order: str) -> Callable[[Evidence], Finding]:
    def test(run: Evidence) -> Finding:
        orders = [order] if order else TEST_PROGRAMS
        ratios = {
            each: run.value(method, "nmse", each) / run.value("whole-program", "nmse", each)
            for each in orders
        }
        return Finding(
            max(ratios.values()) < 1, {f"error ratio on {k}": v for k, v in ratios.items()}
        )

    return test


def _whole_program_fits_better(run: Evidence) -> Finding:
    fit = {m: run.value(m, "nmse", split="fit") for m in ("whole-program", "shared-step")}
    return Finding(fit["whole-program"] < fit["shared-step"], fit)


def _passes_gate(run: Evidence) -> Finding:
    error = run.value("shared-step", "zero_relative_mse")
    return Finding(error <= run.config["gate"], {"zero_relative_mse": error})


def _short_training_misses_gate(run: Evidence) -> Finding:
    short = _passes_gate(run.where(updates=1200))
    return Finding(not short.holds, short.figures)


def _claims(config: OrderConfig) -> list[Claim]:
    published = partial(Claim, budget={"updates": PAPER_UPDATES, "seeds": 3})
    once_trained = {"updates": PAPER_UPDATES}
    others = {"shared-ode": once_trained} if "shared-ode" in config.methods else {}
    others |= {method: {} for method in own_methods(config.model)}
    return [
        *(
            published(
                f"Shared-step beats whole-program on {order}",
                _beats_whole_program("shared-step", order),
                "3 of 3 seeds",
            )
            for order in TEST_PROGRAMS
        ),
        published(
            "Whole-program fits the fitting programs better", _whole_program_fits_better, "it does"
        ),
        Claim(
            "Trained on responses alone, shared-step still beats it on both orders",
            _beats_whole_program("shared-step-responses", ""),
            budget=once_trained,
        ),
        published(
            "The shared-step executor passes the gate", _passes_gate, "0.18 after 30,000 updates"
        ),
        Claim(
            "After 1,200 updates it misses the gate",
            _short_training_misses_gate,
            "above 0.80",
            budget={"seeds": 3},
        ),
        *(
            Claim(
                f"{method}{_TOLD.get(method, '')} beats whole-program on both orders",
                _beats_whole_program(method, ""),
                budget=budget,
            )
            for method, budget in others.items()
        ),
    ]


def data_source(config: OrderConfig) -> Generated:
    """The simulator's settings and the split determine every response."""
    keys = {"system", "split_seed", "fit_programs", "dev_programs"}
    return Generated("elastoplastic", config.model_dump(include=keys))


def _headlines(config: OrderConfig) -> list[Headline]:
    learnt = [("", "fit"), ("", "dev"), ("AB", "test"), ("BA", "test")]
    return [
        *(
            Headline(method, "nmse", *place)
            for method in (*config.methods, *own_methods(config.model))
            for place in learnt
        ),
        *(Headline("nearest-program", "nmse", order) for order in TEST_PROGRAMS),
        *(Headline("simulator", "unyielded", pulse, "all") for pulse in "AB"),
    ]


_NMSE = partial(Plot, kind="seeds", metric="nmse", log=True, reference=(1, "query-only"))
PLOTS = [
    _NMSE(
        "Error on unseen orders",
        conditions=TEST_PROGRAMS,
        about="shared-step is also supervised on every step's state, the hidden slider among "
        "them; shared-step-responses is the same network without that. shared-ode is "
        "supervised as shared-step is, and is also told that the force enters linearly. The "
        "oracle offers the entity's true ARB response for AB, and BRA for BA.",
    ),
    _NMSE("Error on fitted orders", split="fit"),
    Plot(
        "Predicted and true trajectories",
        "trajectories",
        artifact=PREDICTIONS,
        about="One test entity, after the second action has ended.",
    ),
    Plot(
        "Budget curve",
        "sweep",
        "zero_relative_mse",
        across="updates",
        label="test error ÷ own zero-coordinate error",
        log=True,
        reference=("gate", "gate"),
        about="Separate trainings, each with its own schedule. The denominator here is the "
        "model's own error without the entity's coordinate, so these values are not NMSE. The "
        "budget-curve preset adds points.",
    ),
    Plot("Why order matters", "simulator"),
]


EXPERIMENT = Experiment(
    name="action-order",
    question=QUESTION,
    config=OrderConfig,
    worlds=["built-in"],
    page="action-orders",
    demo={},
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets={
        "quick": Preset({}, (0, 1, 2), {"updates": [QUICK_UPDATES, 1200]}),
        "paper": Preset({}, (0, 1, 2)),
        "budget-curve": Preset({}, (0, 1, 2), {"updates": [30_000, 15_000, 6000, 3000, 1200]}),
    },
    claims=_claims,
    data=data_source,
    headlines=_headlines,
    plots=PLOTS,
    on_card=lambda config, model: (Headline(model, "nmse"), Headline("whole-program", "nmse")),
)
