"""The predictors of a run, each granted its budget and fitted: the user's model, then ours."""

from collections.abc import Generator, Iterator, Sequence

from ...basics.errors import UnsupportedError
from ...basics.hashing import digest
from ...contract.records import SHARED, Artifact, Record, Unmeasured
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Bundle
from ..asking.encoding import usual_reads
from ..asking.forecaster import Forecaster
from ..config import BASELINES, DATA, PROTOCOL, WindowsConfig
from ..harness import Harness
from ..means import LEARNED
from .handcrafted import ConstantVelocity, Fitted, Linear, NoChange, RecordedVelocity
from .learned import LearnedModel

_MOST_SHARED_BYTES = 64 << 20


def own(
    harness: Harness, config: WindowsConfig, methods: Sequence[str]
) -> Iterator[ModelUnderTest]:
    """The user's model, if there is one. It must offer one of `methods`."""
    if config.model:
        taken = [*BASELINES, "last-seen", LEARNED, DATA]
        subject = own_model(config.model, harness.context, methods, taken)
        harness.grant(subject, usual_reads(harness, subject))
        harness.fit(subject, config.window, config.context, harness.layout(subject))
        yield subject


def ours(
    harness: Harness,
    config: WindowsConfig,
    metric: str,
    still: str = BASELINES[0],
    moving: bool = True,
) -> Generator[Record, None, list[Forecaster]]:
    """Yield learning curves, and return the baselines.

    `still` names the one that never moves. Without `moving`, constant velocity is left out.
    """
    context = harness.context
    if context.model_only or not harness.quantities.scored:
        return []
    sizes = (harness, config.context, config.window - config.context)
    subjects = [ModelUnderTest(still, NoChange(*sizes), context)]
    if moving:
        straight = ConstantVelocity(*sizes) if config.context > 1 else RecordedVelocity(*sizes)
        if isinstance(straight, RecordedVelocity) and not straight.found.any():
            reason = "One step shows no velocity, and no quantity is another's rate; set context=2."
            yield Unmeasured(BASELINES[1], metric, reason)
        else:
            subjects.append(ModelUnderTest(BASELINES[1], straight, context))
    for subject in subjects:
        harness.grant(subject, ())
        context.channels.spend(subject.name, train_units=subject.model.train_units)
    try:
        subjects.append((yield from _fitted(harness, config, BASELINES[2], Linear(*sizes))))
        if config.learned.updates:
            network = LearnedModel(*sizes, config.learned)
            subjects.append((yield from _fitted(harness, config, LEARNED, network)))
    except UnsupportedError as error:
        yield Unmeasured("", f"{metric} of the baselines that are fitted", str(error))
    return [Forecaster(harness, subject, 1) for subject in subjects]


def _fitted(
    harness: Harness, config: WindowsConfig, name: str, model: Fitted
) -> Generator[Record, None, ModelUnderTest]:
    """Fit a baseline, unless an earlier run has on the same windows, and leave it to later ones."""
    context, subject = harness.context, ModelUnderTest(name, model, harness.context)
    harness.grant(subject, ())
    rows = harness.fitting_windows(config.window, config.context)
    settings = harness.config.model_dump(include={"sensors", "quantities", "stride", "context"})
    same = [PROTOCOL, settings, model.settings, harness.episodes.fingerprint()]
    same += [[each.shape, digest(each.tobytes())] for each in rows]
    file = f"{SHARED}{name}-{digest(same)[:16]}.safetensors"
    if file not in context.shared:
        for point in model.train_on(*harness.for_fitting(name, rows, "brief")):
            if not context.training:  # whose study's curves are to be the user's own
                yield point
        context.shared[file] = Bundle(model.arrays()).to_bytes()
    model.load(Bundle.from_bytes(context.shared[file]).arrays)
    if len(context.shared[file]) <= _MOST_SHARED_BYTES:
        yield Artifact(file, context.shared[file])
    spent = {"updates": model.train_updates, "parameters": model.size}
    context.channels.spend(name, train_units=harness.count("train"), **spent)
    return subject
