"""The baselines of a run, each granted its budget and fitted."""

from collections.abc import Generator, Sequence

from ...basics.errors import UnsupportedError
from ...basics.hashing import digest
from ...contract.records import SHARED, Artifact, Record, Unmeasured
from ...models.under_test import ModelUnderTest
from ...numerics.arrays import Bundle
from ..config import BASELINES, LAST_SEEN, LEARNED, PROTOCOL
from ..harness import Harness
from .handcrafted import ConstantVelocity, Fitted, Linear, NoChange, RecordedVelocity
from .learned import LearnedModel

_MOST_SHARED_BYTES = 64 << 20


def baselines(
    harness: Harness, names: Sequence[str], metric: str
) -> Generator[Record, None, list[ModelUnderTest]]:
    """Yield learning curves, and return those of the named baselines that can be had."""
    config, context, found = harness.config, harness.context, []
    sizes = (harness, config.context, config.window - config.context)
    straight = ConstantVelocity if config.context > 1 else RecordedVelocity
    plain = {BASELINES[0]: NoChange, LAST_SEEN: NoChange, BASELINES[1]: straight}
    trained = {BASELINES[2]: Linear, **({LEARNED: LearnedModel} if config.learned.updates else {})}
    for name, model in ((name, plain[name](*sizes)) for name in names if name in plain):
        if isinstance(model, RecordedVelocity) and not model.found.any():
            reason = "One step shows no velocity, and no quantity is another's rate; set context=2."
            yield Unmeasured(name, metric, reason)
            continue
        found.append(ModelUnderTest(name, model, context))
        harness.grant(found[-1], ())
        context.channels.spend(name, train_units=model.train_units)
    try:
        for name in (name for name in names if name in trained):
            found.append((yield from fitted(harness, name, trained[name](*sizes))))
    except UnsupportedError as error:
        yield Unmeasured("", f"{metric} of the baselines that are fitted", str(error))
    return found


def fitted(harness: Harness, name: str, model: Fitted) -> Generator[Record, None, ModelUnderTest]:
    """Fit a baseline, unless an earlier run has on the same windows, and leave it to later ones."""
    context, subject = harness.context, ModelUnderTest(name, model, harness.context)
    harness.grant(subject, ())
    rows = harness.fitting_windows(model.window)
    settings = harness.config.model_dump(include={"sensors", "quantities", "stride", "context"})
    same = [PROTOCOL, settings, model.settings, harness.original.fingerprint()]
    same += [[[one.choices for one in each.each] for each in harness.episodes.meanings.values()]]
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
