"""The predictors of a run, each granted its budget and fitted: the user's model, then ours."""

from collections.abc import Generator, Iterator, Sequence

from ....basics.errors import UnsupportedError
from ....contract.records import Fitting, Record, Unmeasured
from ....models.subject import Subject, own_model
from ...diagnostics import LEARNED
from ..config import BASELINES, DATA, WindowsConfig
from ..encoding import usual_reads
from ..forecasts import Forecaster
from ..material import Material
from .handcrafted import ConstantVelocity, Linear, NoChange, RecordedVelocity
from .learned import LearnedModel


def own(material: Material, config: WindowsConfig, methods: Sequence[str]) -> Iterator[Subject]:
    """The user's model, if there is one. It must offer one of `methods`."""
    if config.model:
        taken = [*BASELINES, "last-seen", LEARNED, DATA]
        subject = own_model(config.model, material.context, methods, taken)
        material.grant(subject, usual_reads(material, subject))
        material.fit(subject, config.window, config.context, material.layout(subject))
        yield subject


def ours(
    material: Material,
    config: WindowsConfig,
    metric: str,
    still: str = BASELINES[0],
    moving: bool = True,
) -> Generator[Record, None, list[Forecaster]]:
    """Yield learning curves, and return the baselines.

    `still` names the one that never moves. Without `moving`, constant velocity is left out.
    """
    context = material.context
    if context.rehearsing or not material.quantities.scored:
        return []
    sizes = (material, config.context, config.window - config.context)
    subjects = [Subject(still, NoChange(*sizes), context)]
    if moving:
        straight = ConstantVelocity(*sizes) if config.context > 1 else RecordedVelocity(*sizes)
        if isinstance(straight, RecordedVelocity) and not straight.found.any():
            reason = "One step shows no velocity, and no quantity is another's rate; set context=2."
            yield Unmeasured(BASELINES[1], metric, reason)
        else:
            subjects.append(Subject(BASELINES[1], straight, context))
    for subject in subjects:
        material.grant(subject, ())
        context.channels.spend(subject.name, train_units=subject.model.train_units)
    try:
        subjects += yield from _fitted(material, config)
    except UnsupportedError as error:
        yield Unmeasured("", f"{metric} of the baselines that are fitted", str(error))
    return [Forecaster(material, subject) for subject in subjects]


def _fitted(material: Material, config: WindowsConfig) -> Fitting[list[Subject]]:
    context, units = material.context, material.count("train")
    sizes = (material, config.context, config.window - config.context)
    subjects = [Subject(BASELINES[2], linear := Linear(*sizes), context, train=True)]
    material.grant(subjects[0], ())
    material.fit(subjects[0], config.window, config.context, "brief")
    context.channels.spend(BASELINES[2], train_units=units, parameters=linear.size)
    if config.learned.updates:
        subjects.append(Subject(LEARNED, model := LearnedModel(*sizes), context))
        material.grant(subjects[-1], ())
        train, dev = material.for_fitting(LEARNED, config.window, config.context, "brief")
        size = yield from model.train_on(train, dev, config.learned)
        updates = config.learned.updates
        context.channels.spend(LEARNED, train_units=units, updates=updates, parameters=size)
    return subjects
