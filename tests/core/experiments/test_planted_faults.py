"""Each diagnostic catches its own fault, and only that."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support.data import perform
from worldlab import Context, Evidence
from worldlab.core.contract.claims import judge
from worldlab.core.experiments import registry
from worldlab.core.settings.config import validate

Sound = runpy.run_path(str(Path(__file__).parents[3] / "examples/physics.py"))["Physics"]
SMALL = {"learned": {"updates": 0}, "trajectories": 150}


class Forgets(Sound):
    """Its own estimate stops where the object vanished, though it can still tell objects apart."""

    def track(self, data):
        seen = np.maximum.accumulate(data["visible"] * np.arange(data["visible"].shape[1]), axis=1)
        return np.take_along_axis(super().track(data), seen[..., None], axis=1)

    def identify(self, data):
        paths = Sound.track(self, data).reshape(*data["detections"].shape[:2], -1, 2)
        expected = paths[np.arange(len(paths)), :, data["detected_at"]]
        costs = ((expected[:, :, None] - data["detections"][:, None]) ** 2).sum(axis=-1)
        crossed = costs[:, 0, 1] + costs[:, 1, 0] < costs[:, 0, 0] + costs[:, 1, 1]
        return np.stack([crossed, ~crossed], axis=1)


class GainsEnergy(Sound):
    def rollout(self, data):
        states = super().rollout(data)
        states[..., 2:] *= 1.005 ** np.arange(1, 31)[:, None]
        return states


class Swaps(Sound):
    """Tracks well, but gives the upper object's name to whichever comes out higher."""

    def identify(self, data):
        first = data["observations"][:, 0, 1].reshape(-1, 2).argsort(axis=1).argsort(axis=1)
        return np.take_along_axis(data["detections"][..., 1].argsort(axis=1), first, axis=1)


class Confounded(Sound):
    supervision = ("logged",)

    def fit(self, train, dev):
        super().fit({"randomised": train["logged"]} if "logged" in train else {}, dev)


def failed_claims(model):
    failed, judged = set(), 0
    for name in ("probe", "permanence", "constraints", "intervention"):
        settings = {"model": {"object": "__object__:x", "name": "mine", "train": True}}
        settings |= {"couplings": []} if name == "intervention" else SMALL
        experiment = registry.load(name)
        config = validate(experiment.config, settings)
        outcomes = (
            perform(name, context=Context(seed, model=model), **settings) for seed in range(3)
        )
        seeds = [Evidence(config.model_dump(), outcome.results) for outcome in outcomes]
        for claim in experiment.claims_for(config):
            if claim.statement.startswith("mine"):
                judged += 1
                if judge(claim, seeds).verdict != "holds":
                    failed.add(claim.statement.removeprefix("mine "))
    assert judged == 4 + 2 + 3 + 1
    return failed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "failures"),
    [
        (Sound, set()),
        (Forgets, {"tracks hidden objects"}),
        # Damping leaves so little energy that a third more of it is within the tolerance.
        (
            GainsEnergy,
            {"respects the energy law when elastic", "respects the energy law when lossy"},
        ),
        (Swaps, {"keeps identities"}),
        (Confounded, {"predicts interventions"}),
    ],
)
def test_each_fault_fails_its_own_claim_alone(model, failures):
    assert failed_claims(model()) == failures
