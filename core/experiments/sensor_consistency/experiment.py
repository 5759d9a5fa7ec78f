"""The declaration of `sensor-consistency`."""

from functools import partial

from ...contract.experiment import Experiment, Headline, Preset, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...datasets import grid
from ...harness.held_out import on_each_test_split
from ...harness.panels.accuracy import OF_ACCURACY
from ...harness.panels.design import data_source, prepare, remarks
from ...models.config import own_methods
from .claims import claims
from .config import OTHER_METHODS, PREDICTIONS, SensorConfig

_VARIANCE = "variance of each feature over train recordings"
_SAME = "mean same-entity distance"

METRICS = (
    Metric(
        "same_distance", "Between the two sensors' predictions for one entity", "lower", _VARIANCE
    ),
    Metric("wrong_distance", "The same against each other entity, averaged", "", _VARIANCE),
    Metric("population_distance", "From each prediction to the population's", "", _VARIANCE),
    Metric("gap", "Mean wrong ÷ mean same distance", "higher", _SAME),
    Metric("gap_ci_low", "The gap's 95% bootstrap interval over entities, low end", "", _SAME),
    Metric("gap_ci_high", "Its high end", "", _SAME),
    Metric("gap_p_value", "The chance of such a gap with entities paired at random"),
    Metric(
        "within_group_gap", "The gap when the wrong entity is of the same group", "higher", _SAME
    ),
    Metric("within_group_gap_ci_low", "Its 95% bootstrap interval over groups, low end", "", _SAME),
    Metric("within_group_gap_ci_high", "Its high end", "", _SAME),
    Metric(
        "median_ratio",
        "The median of wrong ÷ same over entities",
        "higher",
        "each entity's same distance",
    ),
    Metric("wins", "Entities with same < wrong", "higher"),
    OF_ACCURACY[0],
    Metric(
        "retrieval_accuracy",
        "How often the nearest coordinate is the entity's own",
        "higher",
        "test entities",
    ),
    Metric("cka", "Linear centred kernel alignment of the two sensors' coordinates", "higher"),
    *OF_ACCURACY[1:],
)


def _headlines(config: SensorConfig) -> list[Headline]:
    agreement = ("gap", "within_group_gap", "median_ratio", "wins")
    own = own_methods(config.model)
    return [
        *(Headline(method, metric) for method in ("cross-sensor", *own) for metric in agreement),
        Headline("shuffled-control", "gap"),
        *(Headline(sensor, "nmmse", panel) for sensor in config.sensors or () for panel in "AB"),
        *(
            Headline(f"{m}/{s}", "nmmse", p)
            for m in own
            for s in config.sensors or ()
            for p in "AB"
        ),
        Headline("oracle", "nmmse"),
        Headline("coordinates", "retrieval_accuracy"),
        Headline("coordinates", "cka"),
        Headline("cross-sensor", "entities_left_out"),
        Headline("cross-sensor", "queries_left_out"),
    ]


PLOTS = [
    Plot(
        "Same and wrong distance",
        "distances",
        about="For each test entity, how far one sensor's prediction lies from the other sensor's "
        "for the same entity, and on average from its predictions for the others.",
    ),
    Plot(
        "One entity's predictions",
        "responses",
        artifact=PREDICTIONS,
        about="The response to a condition that neither sensor saw. Nothing was fitted on the "
        "measured repeats.",
    ),
    Plot(
        "Accuracy",
        "seeds",
        "nmmse",
        conditions=("A", "B", ""),
        reference=(1, "population"),
        about="Two constant predictors would agree perfectly, so each sensor must also beat the "
        "population, on panels A and B. The oracle reads the entity's own bridge responses.",
    ),
]

EXPERIMENT = Experiment(
    name="sensor-consistency",
    question="Do two sensors, fitted apart, predict the same entity's responses?",
    config=SensorConfig,
    worlds=["sensors"],
    page="sensors",
    demo={},
    run=on_each_test_split(deferred(f"{__package__}.pipeline")),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets={
        "quick": Preset({"resamples": 500}, seeds=(0, 1, 2)),
        "paper": Preset(
            {
                "executor": "neural",
                "compiler": "set-encoder",
                "test_entities": 19,
                "dev_entities": 19,
            },
            seeds=(0, 1, 2),
            prefers=grid.NAME,
        ),
    },
    claims=claims,
    data=data_source,
    prepare=partial(prepare, taken=OTHER_METHODS),
    remarks=remarks,
    headlines=_headlines,
    plots=PLOTS,
    on_card=lambda config, model: (Headline(model, "gap"), Headline("cross-sensor", "gap")),
)
