"""Each diagnostic catches its own fault, and only that."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support.data import perform, verdicts
from worldlab import Context

Sound = runpy.run_path(str(Path(__file__).parents[3] / "examples/physics.py"))["Physics"]
SMALL = {"learned": {"updates": 0}, "trajectories": 150}


class Forgets(Sound):
    """Its own estimate stops where the object vanished."""

    def track(self, data):
        seen = np.maximum.accumulate(data["visible"] * np.arange(data["visible"].shape[1]), axis=1)
        return np.take_along_axis(super().track(data), seen[..., None], axis=1)


class GainsEnergy(Sound):
    def predict(self, data):
        states = super().predict(data)
        states[..., 2:] *= 1.005 ** np.arange(1, states.shape[1] + 1)[:, None]
        return states


def failed_claims(model, log):
    failed, judged = set(), 0
    for name, settings in {
        "probe": SMALL,
        "permanence": SMALL | {"half_widths": [], "trajectories": 300},
        "constraints": SMALL,
        "intervention": {"couplings": [], "log": log, "units": 20_000},
    }.items():
        named = {"object": "__object__:x", "name": "mine", "train": True}
        outcome = perform(name, context=Context(0, model=model), model=named, **settings)
        own = {s: verdict for s, verdict in verdicts(outcome).items() if s.startswith("mine")}
        judged += len(own)
        failed |= {s.removeprefix("mine ") for s, verdict in own.items() if verdict != "holds"}
    assert judged == 6 + 2 + 3 + 1
    return failed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "log", "failures"),
    [
        (Forgets, "randomised", {"tracks hidden objects", "keeps identities"}),
        # Damping leaves so little energy that a third more of it is within the tolerance.
        (
            GainsEnergy,
            "randomised",
            {"respects the energy law when elastic", "respects the energy law when lossy"},
        ),
        (Sound, "logged", {"predicts interventions"}),
    ],
)
def test_each_fault_fails_the_claims_of_its_own_test_alone(model, log, failures):
    assert failed_claims(model(), log) == failures
