"""The declaration of `fusion` on a sensor dataset."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Headline, Preset, deferred
from ...contract.intervals import by_unit
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness.held_out import on_each_test_split
from ...harness.panels import design
from ...harness.panels.accuracy import OF_ACCURACY
from ...harness.panels.config import PanelsConfig
from ...models.config import own_methods
from ...numerics import paired

QUESTION = "Do two partial observations predict better together than either alone?"
JOINED = ("fused", "averaged", "one-compiler", "mismatched")
OTHER_METHODS = (*JOINED, "population", "oracle", "executor")
COVERAGE = Metric(
    "coverage_90",
    "How often the true coordinate is in the belief's 90% ellipsoid",
    "",
    "recordings",
)


class DatasetFusionConfig(PanelsConfig):
    """The first of `sensors` is read on panel A, and the second on panel B."""

    belief: Literal["diagonal", "full"] = "diagonal"
    """The covariance of each factor, which is estimated from its errors on dev entities."""


def beats(
    own: Headline, others: Sequence[str], run: Evidence, noun: str = "test entity"
) -> Finding:
    """Whether a method's error is under that of each of the others, unit by unit."""
    places, found = {each: replace(own, method=each) for each in (own.method, *others)}, {}
    for other in others:
        values = by_unit(run, own, places[other], noun=noun)
        found[f"ratio to {other}"] = paired.of_ratio(*values)
    errors = {each: run.value(**vars(place)) for each, place in places.items()}
    return Finding(paired.both(*(each.under(1) for each in found.values())), errors, found)


def _claims(config: DatasetFusionConfig) -> list[Claim]:
    sensors = config.sensors or ()
    rivals = {
        "both single sensors": sensors,
        "the mismatched control": ["mismatched"],
        "the plain average": ["averaged"],
        "one compiler on both": ["one-compiler"],
    }
    return [
        *(
            Claim(f"Fused beats {words}", partial(beats, Headline("fused", "nmmse"), others))
            for words, others in rivals.items()
        ),
        *(
            Claim(
                f"{own} predicts better from both sensors than from either",
                partial(beats, Headline(own, "nmmse"), [f"{own}/{sensor}" for sensor in sensors]),
            )
            for own in own_methods(config.model)
        ),
    ]


def _headlines(config: DatasetFusionConfig) -> list[Headline]:
    sensors = config.sensors or ()
    own = [
        m + part for m in own_methods(config.model) for part in ("", *(f"/{s}" for s in sensors))
    ]
    return [
        *(Headline(method, "nmmse") for method in (*sensors, *JOINED, *own, "oracle")),
        *(Headline(method, "coverage_90") for method in (*sensors, "fused", *own)),
        Headline("fused", "entities_left_out"),
    ]


def _plots(config: DatasetFusionConfig) -> list[Plot]:
    return [
        Plot(
            "Error by sensor, and together",
            "seeds",
            "nmmse",
            about="Fused is the product of the two sensors' Gaussian factors. Mismatched takes the "
            "second factor from another entity. The oracle reads the entity's own responses.",
        ),
        Plot(
            "Each entity",
            "each-unit",
            "nmmse",
            methods=(*(config.sensors or ()), "fused", *own_methods(config.model)),
            log=True,
            about="A mark for each seed in which the entity was tested, the best predicted first.",
        ),
        Plot(
            "Are the beliefs calibrated?",
            "seeds",
            "coverage_90",
            reference=(0.9, "calibrated"),
            about="A product of experts takes the sensors' errors to be independent. Where they "
            "are not, it is too sure.",
        ),
    ]


EXPERIMENT = Experiment(
    name="fusion",
    question=QUESTION,
    config=DatasetFusionConfig,
    worlds=["sensors"],
    run=on_each_test_split(deferred(f"{__package__}.pipeline")),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=(*OF_ACCURACY, COVERAGE),
    presets={"quick": Preset(seeds=(0, 1, 2)), "paper": Preset(seeds=tuple(range(10)))},
    claims=_claims,
    data=design.data_source,
    prepare=partial(design.prepare, taken=OTHER_METHODS),
    remarks=design.remarks,
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (Headline(model, "nmmse"), Headline("fused", "nmmse")),
)
