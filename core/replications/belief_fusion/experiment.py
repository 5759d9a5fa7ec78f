"""The declaration of `fusion`, and its claims."""

from collections.abc import Sequence
from functools import partial

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Generated, Headline, Need, Preset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...experiments.fusion import experiment as on_dataset
from ...models.config import own_methods
from ..spring import experiment as order
from ..spring import scoring
from .config import BELIEFS, METHODS, SENSORS, FusionConfig

FAMILIES = ["full", "diagonal", "point"]

METRICS = (
    *scoring.METRICS,
    *(metric for metric in order.METRICS if metric.name == "zero_relative_mse"),
    on_dataset.COVERAGE,
    Metric("nll", "Negative log density of the true coordinate, in nats", "lower"),
    *(
        Metric(
            f"{name}_sensitivity",
            "RMS change of the noiseless record between adjacent levels",
            "",
            "RMS of the train records",
        )
        for name in (*SENSORS, "fused")
    ),
)


def _beats(method: str, others: Sequence[str], metric: str, run: Evidence) -> Finding:
    """The source's own criterion: whether a method's error is under that of each of the others."""
    errors = {each: run.value(each, metric) for each in (method, *others)}
    return Finding(all(errors[method] < errors[each] for each in others), errors)


def _diagonal_is_best(run: Evidence) -> Finding:
    errors = {family: run.where(belief=family).value("fused", "nmse") for family in FAMILIES}
    return Finding(errors["diagonal"] < min(errors["full"], errors["point"]), errors)


def _blind(run: Evidence) -> Finding:
    cells = {
        "decay to yield_force": run.value("simulator", "decay_sensitivity", "yield_force", "all"),
        "hysteresis to c": run.value("simulator", "hysteresis_sensitivity", "c", "all"),
    }
    return Finding(not any(cells.values()), cells)


def _executor_passes_gate(run: Evidence) -> Finding:
    error = run.value("oracle", "zero_relative_mse")
    return Finding(error <= run.config["executor"]["gate"], {"zero_relative_mse": error})


def _claims(config: FusionConfig) -> list[Claim]:
    published = partial(Claim, budget={"executor.updates": order.PAPER_UPDATES, "seeds": 3})
    return [
        published("The frozen executor passes the gate", _executor_passes_gate, "0.18"),
        Claim("Each sensor is exactly blind to one parameter", _blind, "both cells are zero"),
        published(
            "Fused beats both single sensors",
            partial(_beats, "fused", SENSORS, "nmse"),
            "0.41 alone, 0.32 fused",
        ),
        Claim(
            "Fused beats the mismatched control", partial(_beats, "fused", ["mismatched"], "nmse")
        ),
        published("Diagonal beliefs give the least fused error", _diagonal_is_best, "they do"),
        *(
            Claim(f"{own} beats both single sensors", partial(_beats, own, SENSORS, "nmse"))
            for own in own_methods(config.model)
        ),
    ]


def _data_source(config: FusionConfig) -> Generated:
    system = order.data_source(config.executor)
    return Generated(system.name, {**system.settings, "sensors": config.sensors.model_dump()})


PLOTS = [
    Plot(
        "What each sensor cannot see",
        "blindness",
        about="RMS change of the noiseless record between adjacent levels of a parameter, as a "
        "fraction of the record's own RMS. A blind cell is exactly zero.",
    ),
    Plot(
        "Beliefs about one entity",
        "beliefs",
        artifact=BELIEFS,
        about="Each belief's mean and 90% region from one noisy recording, in two chart "
        "coordinates.",
    ),
    Plot(
        "Error by sensor and belief family",
        "seeds",
        "nmse",
        conditions=("",),
        across="belief",
        log=True,
        reference=(1, "query-only"),
        about="On AB and BA, for the study's configs that differ from this one only in their "
        "family. Mismatched fuses another entity's hysteresis.",
    ),
]

EXPERIMENT = Experiment(
    name="fusion",
    question=on_dataset.QUESTION,
    config=FusionConfig,
    worlds=["built-in"],
    demo={},
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets={
        "quick": Preset(
            {"updates": 300, "samples": 16, "executor": {"updates": order.QUICK_UPDATES}},
            (0, 1, 2),
            {"belief": FAMILIES},
        ),
        "paper": Preset({}, (0, 1, 2), {"belief": FAMILIES, "training": ["joint", "separate"]}),
    },
    claims=_claims,
    data=_data_source,
    needs=lambda config: Need(order.EXPERIMENT.name, config.executor.model_dump()),
    headlines=lambda config: [
        *(Headline(method, "nmse") for method in (*METHODS, *own_methods(config.model))),
        Headline("fused", "coverage_90"),
    ],
    plots=PLOTS,
    on_card=lambda config, model: (Headline(model, "nmse"), Headline("fused", "nmse")),
)
