"""One system, saved in every layout and under every convention: its exact model scores 0."""

import json
import zlib

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support import layouts, oscillator
from tests.support.data import along, perform_on
from tests.support.oscillator import future_actions
from worldlab.core.episodes import kinds
from worldlab.core.episodes.readers.formats import read_episodes

PUSHES, EPISODES, HORIZON = np.array([0.5, -1, 1, 0]), 10, 3
CONVENTIONS = ("degrees", "signs", "choices", "resets", "skips")


class System:
    """An oscillator that turns a wheel and a body: (x, v, angle, quaternion, a constant)."""

    def __init__(self, degrees, choices, skip):
        self.turn, self.choices, self.frame_skip = 360 if degrees else 2 * np.pi, choices, skip

    def step(self, state, action):
        push = PUSHES[action.astype(int)] if self.choices else action
        moved = state[:, :2] @ oscillator.A.T + push[:, None] * oscillator.B
        angle = state[:, 2] + self.turn * (0.1 + 0.01 * moved[:, 0])
        body = Rotation.from_rotvec(0.3 + 0.1 * moved[:, [0, 1, 0]]) * Rotation.from_quat(
            state[:, 3:7]
        )
        return np.column_stack([moved, angle, body.as_quat(), np.full(len(state), 0.7001)])

    def predict(self, data):
        states = [data["observations"][:, -1].astype(float)]
        for action in future_actions(data).reshape(len(states[0]), -1).T:
            states.append(self.step(states[-1], action))
        return np.stack(states[self.frame_skip :: self.frame_skip], axis=1)

    def recorded(self, rng, signs):
        """As a recorder writes it: the angle comes round, and the constant has a loose last bit."""
        size = (EPISODES, 16)
        actions = rng.integers(4, size=size) if self.choices else rng.normal(size=(*size, 1))
        states = [rng.normal(size=(EPISODES, 8))]
        for action in actions.reshape(size).T:
            states.append(self.step(states[-1], action))
        states = np.stack(states[1:], axis=1)
        states[..., 2] = (states[..., 2] + self.turn / 2) % self.turn - self.turn / 2
        states[..., 3:7] *= np.sign(states[..., 6:7]) if signs else 1
        states[..., 7] = 0.7 + 6e-8 * rng.integers(2, size=size)
        return states.astype(np.float32), actions[:, 1:]


def named(layout, first, last):
    """The setting for some columns of the layout's vector."""
    if layout == "tables":
        return json.dumps([f"x{at}" for at in range(first, last)])
    usual = {"lerobot": "observation.state", "stable": "state", "lance": "state"}
    usual |= {"dreamer": "position", "robomimic": "object", "libero": "object"}
    return f'["{usual.get(layout.partition("-")[0], "observations")}[{first}:{last}]"]'


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_the_exact_model_scores_0_in_every_layout_and_convention(layout):
    """Each layout gets a seeded draw of the conventions, and then the opposite of that draw."""
    rng = np.random.default_rng(zlib.crc32(layout.encode()))
    for index, drawn in enumerate([first := rng.random(len(CONVENTIONS)) < 0.5, ~first]):
        has = dict(zip(CONVENTIONS, drawn.tolist(), strict=True))
        system = System(has["degrees"], has["choices"], 2 if has["skips"] else 1)
        states, actions = system.recorded(rng, has["signs"])
        if has["resets"]:
            states[:, -1] = np.roll(states[:, 0], -1, axis=0)
        settings = [
            f"{'degrees' if has['degrees'] else 'angles'}={named(layout, 2, 3)}",
            f"quaternions={named(layout, 3, 7)}",
            f"discrete={json.dumps(has['choices'])}",
        ]
        settings += [f"observations.x={named(layout, 0, 8)}"] if layout == "tables" else []
        path = layouts.write(layout, f"saved-{index}", states, actions)
        data = kinds.from_bytes("stored", read_episodes(path, None, settings, True).to_bytes())
        outcome = perform_on(
            data, "open-loop", system, horizon=HORIZON, frame_skip=system.frame_skip
        )
        # All that is left is the rounding of a recording in single precision.
        assert along(outcome, "mine", "nmse").max() < 1e-9, has
        assert along(outcome, "mine", "observation_nmse").max() < 1e-9, has
        assert len(data.state) - len(data.still) == 4
