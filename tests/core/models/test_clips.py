"""A callable with `clip_frames` gets the frames that lead up to each step, and none later."""

import numpy as np
import pytest

from tests.support import oscillator
from tests.support.data import perform_on

STEPS = 12


class Watches:
    """Frames hold their episode's number and their step's, from 1; hidden ones are zero."""

    clip_frames = 4

    def __init__(self):
        self.seen = seen = []
        self.note = lambda clips: seen.extend(clips)  # a copy of the model shares it

    def __call__(self, clips):
        self.note(clips[:, :, 0, 0, :2].astype(int))
        return clips[:, -1, 0, 0].astype(float)


def numbered(states):
    episode, step = np.indices(states.shape[:2]) + 1
    return np.dstack([episode, step, step]).astype(np.uint8)[:, :, None, None].repeat(2, axis=2)


def test_a_clip_ends_at_its_step_and_stays_in_its_episode():
    model = Watches()
    perform_on(oscillator.episodes(numbered, steps=STEPS), "probe", model, stride=2)
    episodes, steps = np.moveaxis(model.seen, -1, 0)
    assert (episodes == episodes[:, :1]).all()
    assert (steps == np.maximum(steps[:, -1:] + np.arange(-3, 1), 1)).all()
    assert set(steps[:, -1]) == set(range(1, STEPS, 2))


@pytest.mark.slow
def test_a_clip_that_ends_in_a_gap_has_the_frames_before_it():
    model = Watches()
    settings = {"hide": "blank", "gaps": [2], "history": 4}
    perform_on(oscillator.episodes(numbered, steps=STEPS), "permanence", model, **settings)
    steps = np.array(model.seen)[..., 1]
    assert [4, 5, 0, 0] in steps.tolist()
    assert not ((steps[:, :-1] == 0) & (steps[:, 1:] > 0)).any()
