"""One folder's event files as trainings. Each start or restart of a script writes a new file."""

from collections import Counter
from collections.abc import Iterable

from ..histories import Logged
from .events import Events

# Not the very first step, which differs with the seed where a curve is logged as episodes end.
_BEGINNING = 0.25
# Lightning logs this at step 0 in every file.
_PLACEHOLDER = "hp_metric"


def split(files: Iterable[Events], notes: Counter[str]) -> list[Events]:
    """Join each file, in the order of their opening, to the training that it goes on with."""
    trainings: list[Events] = []
    for file in files:
        alike = [each for each in trainings if file.hparams and each.hparams == file.hparams]
        latest = alike or trainings
        if not latest or _starts_over(file, latest[-1]):
            trainings.append(file)
        elif abandoned := _go_on(latest[-1], file):
            notes["points were abandoned by a restart from an earlier step"] += abandoned
    return trainings


def _starts_over(file: Events, training: Events) -> bool:
    if file.purge_step is not None:
        return file.purge_step == 0 and bool(training.scalars)
    shared = (file.scalars.keys() & training.scalars.keys()) - {_PLACEHOLDER}
    if not shared:
        return bool(file.hparams and training.hparams and file.hparams != training.hparams)
    again = {tag for tag in shared if _is_early(file.scalars[tag][0].step, training.scalars[tag])}
    # By their points, since a script that resumes may still log a value or two at step 0.
    points = {tag: len(file.scalars[tag]) for tag in shared}
    return 2 * sum(points[tag] for tag in again) >= sum(points.values())


def _is_early(step: int, history: list[Logged]) -> bool:
    steps = [each.step for each in history]
    return step <= min(steps) + _BEGINNING * (max(steps) - min(steps))


def _go_on(training: Events, file: Events) -> int:
    """Add a file to its training, and count the points that it goes back on."""
    abandoned = 0 if file.purge_step is None else training.purge(file.purge_step)
    for tag, history in file.scalars.items():
        kept = before = training.scalars.get(tag, [])
        if before and not _is_early(history[0].step, before):
            kept = [each for each in before if each.step < history[0].step]
        abandoned += len(before) - len(kept)
        training.scalars[tag] = kept + history
    for tag, logged in file.media.items():
        training.media.setdefault(tag, []).extend(logged)
    if file.hparams is not None:
        training.hparams = (training.hparams or {}) | file.hparams
    training.texts |= file.texts
    training.files += file.files
    training.parts += file.parts
    training.first, training.last = min(training.first, file.first), max(training.last, file.last)
    if file.scalars or file.cut:  # a crash no longer matters once the training has gone on
        training.cut = file.cut
    return abandoned
