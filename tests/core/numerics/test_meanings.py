"""The arithmetic of angles, quaternions and choices, against SciPy's and closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from scipy.stats import circmean

from worldlab.core.numerics.meanings import Kind, Meaning, Meanings

ROTATION = Meanings([Meaning(Kind.QUATERNION)] * 4)
MIXED = Meanings(
    [
        Meaning(Kind.CHOICE, (2, 5, 7)),
        Meaning(Kind.DEGREES),
        *ROTATION.each,
        Meaning(),
        Meaning(Kind.RADIANS),
    ]
)
RNG = np.random.default_rng(0)
A, B = (Rotation.from_quat(RNG.normal(size=(50, 4))) for _ in range(2))
STATES = np.column_stack(
    [RNG.choice([2, 5, 7], 50), RNG.uniform(0, 360, 50), A.as_quat(), RNG.normal(size=(50, 2))]
)


def test_two_quaternions_are_a_chord_of_their_rotation_apart_whatever_their_sign_and_length():
    apart = ROTATION.difference(-3 * A.as_quat(), B.as_quat())
    assert np.linalg.norm(apart, axis=1) == pytest.approx(2 * np.sin((A * B.inv()).magnitude() / 4))


def test_a_rotation_goes_evenly_from_one_quaternion_to_another_and_beyond():
    between = ROTATION.between(A.as_quat(), -B.as_quat(), np.array([0.3]))
    for a, b, found in zip(A, B, between, strict=True):
        expected = Slerp([0, 1], Rotation.concatenate([a, b]))(0.3)
        assert Rotation.from_quat(found).approx_equal(expected)
    beyond = Rotation.from_quat(ROTATION.between(A.as_quat(), B.as_quat(), np.array([2.0])))
    assert beyond.approx_equal(B * A.inv() * B).all()


def test_each_kind_has_its_own_mean():
    mean = MIXED.mean(STATES)
    assert mean[0] == np.bincount(STATES[:, 0].astype(int)).argmax()
    assert mean[1] == pytest.approx(circmean(STATES[:, 1], 180, -180))
    assert Rotation.from_quat(mean[2:6]).approx_equal(A.mean())
    assert mean[6:] == pytest.approx([STATES[:, 6].mean(), circmean(STATES[:, 7], np.pi, -np.pi)])


def test_states_come_back_from_being_embedded_and_nan_stays_nan():
    back = MIXED.from_embedded(MIXED.embedded(STATES))
    assert MIXED.difference(back, STATES) == pytest.approx(0 * STATES, abs=1e-9)
    lost = np.full((1, 8), np.nan)
    assert np.isnan(MIXED.from_embedded(MIXED.embedded(lost))).all()
    assert np.isnan(MIXED.difference(lost, STATES)).all()


def test_choices_are_equally_far_apart_and_degrees_go_the_short_way():
    found = MIXED[np.arange(2)].difference(np.array([[7, 350], [2.2, 10]]), np.array([2, 10]))
    assert found.tolist() == [[1, -20], [0, 0]]
