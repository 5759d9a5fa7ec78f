"""How a run ended, where its source holds curves and no ending.

Importing a log is the user's word that its training finished, unless the log itself says
otherwise: a run that stops well before another of the same settings may have crashed.
"""

from collections import Counter
from collections.abc import Iterable

from ...core.basics.values import config_json, shared_settings
from ...db.schema import UNKNOWN
from ...db.write.changes import Changes

# Not 1, since a curve that is logged as episodes end stops at another step with every seed.
_NEARLY = 0.9
_NOTE = (
    "runs stop short of another with the same settings, so their ending is unknown and they do "
    "not count; `worldlab edit RUN --status succeeded` lets one in"
)


class Furthest:
    """The last step that any of these runs reached, for each set of settings."""

    def __init__(self, runs: Iterable[Changes]) -> None:
        self._steps: dict[str, int] = {}
        for run in runs:
            self._steps[_settings(run)] = max(self._steps.get(_settings(run), 0), _last_step(run))

    def doubt_if_short(self, run: Changes, notes: Counter[str]) -> None:
        """Make the ending unknown if the run stops short."""
        assert run.end
        last, furthest = _last_step(run), self._steps.get(_settings(run), 0)
        if run.end["status"] == "succeeded" and last < _NEARLY * furthest:
            error = f"It stops at step {last}, and another with its settings reaches {furthest}."
            run.end |= {"status": UNKNOWN, "error": error}
            notes[_NOTE] += 1


def _settings(run: Changes) -> str:
    assert run.begin
    shared = shared_settings(run.begin["config"], run.begin["seed"], run.begin.get("ignored", ()))
    return config_json([shared, sorted({method for method, _ in run.points}), run.tags])


def _last_step(run: Changes) -> int:
    return max((max(curve, default=0) for curve in run.points.values()), default=0)
