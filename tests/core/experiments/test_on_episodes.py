"""`probe`, `permanence` and `constraints` on episodes, and the faults that each must catch."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score

import worldlab
from tests.support import oscillator
from tests.support.data import along, ask, perform_on, values, verdicts
from tests.support.oscillator import Exact, Rotated, drawn, energy, future_actions, rolled
from worldlab import InputError

DATA = oscillator.episodes()
FILMED = oscillator.episodes(drawn)


class Sound(Exact):
    def track(self, data):
        states = data["observations"].copy()
        for step in range(1, states.shape[1]):
            ahead = rolled(states[:, step - 1], data["actions"][:, step - 1 : step])[:, 0]
            states[:, step] = np.where(data["visible"][:, step, None], states[:, step], ahead)
        return states


class IgnoresActions(Sound):
    def predict(self, data):
        return rolled(data["observations"][:, -1], 0 * future_actions(data))


class GainsEnergy(Sound):
    def predict(self, data):
        return rolled(data["observations"][:, -1], future_actions(data), gain=1.01)


class Forgets(Sound):
    def track(self, data):
        return data["observations"]


@pytest.mark.parametrize(
    ("model", "failures"),
    [
        (Sound, set()),
        # The actions do work, so without them the energy is wrong too.
        (IgnoresActions, {"uses its actions", "respects the invariant"}),
        (GainsEnergy, {"respects the invariant"}),
        (Forgets, {"tracks hidden objects"}),
    ],
)
def test_each_planted_fault_is_caught(model, failures):
    found = verdicts(perform_on(DATA, "open-loop", model()))
    del found["mine beats linear at horizon 16"]  # which is all but exact here
    found |= verdicts(perform_on(DATA, "permanence", model()))
    found |= verdicts(perform_on(DATA, "constraints", model(), invariant=energy))
    assert len(found) == 5
    assert {
        s.removeprefix("mine ") for s, verdict in found.items() if verdict != "holds"
    } == failures


def test_the_residual_is_the_predicted_change_less_the_recorded_one():
    starts = 2**0.5 * np.stack([np.cos(np.arange(10)), np.sin(np.arange(10))], axis=1)
    states = rolled(starts, np.zeros((10, 30, 1)))  # whose energy is always 1
    data = worldlab.Episodes(
        states, np.zeros((10, 30, 1)), {"x": states[..., 0], "v": states[..., 1]}
    )
    outcome = perform_on(
        data, "constraints", GainsEnergy(), invariant=energy, bounds={"x": [-1.5, 1.5]}
    )
    gained = 1.01 ** (2 * np.arange(1, 17)) - 1
    assert along(outcome, "mine", "signed_invariant_residual") == pytest.approx(gained)
    found = values(outcome)
    assert found["data", "tolerance", ""] == pytest.approx(0.05)
    assert found["no-change", "violation_rate", ""] == found["no-change", "bound_excess", "x"] == 0
    assert found["mine", "violation_rate", ""] == 1
    assert 0 < found["mine", "bound_excess", "x"] <= 2**0.5 * 1.01**16 - 1.5


def test_gaps_are_where_the_dataset_hides_the_object():
    states, _ = oscillator.arrays()
    visible = np.arange(40) % 10 < 7
    hidden = np.where(visible[:, None], states, np.nan)
    data = oscillator.episodes(lambda _: hidden, visible=np.tile(visible, (20, 1)))
    outcome = perform_on(data, "permanence", Sound())
    assert along(outcome, "mine", "hidden_error").max() < 1e-12
    tested = sorted({int(result.unit) for result in outcome.results if result.unit})
    gaps = states[tested, :, 0].reshape(-1, 10)
    expected = np.abs(gaps[:, 7:] - gaps[:, 6:7]).mean(axis=0)
    assert along(outcome, "last-seen", "hidden_error", "x") == pytest.approx(expected)
    assert values(outcome)["mine", "memory_sensitivity", "reset"] > 0.5


@pytest.mark.parametrize("hide", ["blank", "occluder"])
@pytest.mark.slow
def test_an_encoder_of_single_frames_loses_what_is_covered(hide):
    seen = []

    def encoder(frames):
        seen.append(frames)
        return frames.reshape(len(frames), -1) / 255

    outcome = perform_on(FILMED, "permanence", encoder, hide=hide, gaps=[2], windows=50)
    assert verdicts(outcome) == {"mine tracks hidden objects": "fails"}
    assert values(outcome)["mine", "memory_sensitivity", "reset"] == 0
    covered = [(frame[1:11, 1:11] == 128).all() for batch in seen for frame in batch]
    assert any(covered) == (hide == "occluder")


def test_a_model_of_latents_is_followed_through_gaps_by_each_of_its_methods():
    found = values(perform_on(DATA, "permanence", Rotated()))
    assert found["mine", "hidden_error", ""] < 1e-3 < 0.5 < found["mine/encode", "hidden_error", ""]


def test_a_probe_finds_what_the_encoder_keeps_and_agrees_with_scikit_learn():
    outcome = perform_on(DATA, "probe", lambda vectors: vectors[:, :1] + 0.5 * vectors[:, 1:])
    found = values(outcome)
    assert found["raw/linear", "r2", ""] > 0.9999
    assert max(found["mine/linear-control", "r2", "x"], found["clock/nonlinear", "r2", "x"]) < 0.1
    tested = sorted({int(result.unit) for result in outcome.results if result.unit})
    x, v = oscillator.arrays()[0][tested].reshape(-1, 2).T
    assert found["mine/linear", "r2", "x"] == pytest.approx(
        r2_score(x, 0.8 * (x + v / 2)), abs=0.01
    )


def test_the_clock_explains_a_scripted_demonstration():
    script = np.sin(np.arange(40) / 8) + np.random.default_rng(0).normal(0, 0.05, (20, 40))
    noise = np.random.default_rng(1).normal(size=(20, 40, 1))
    outcome = perform_on(worldlab.Episodes(script[..., None] + noise, state={"q": script}), "probe")
    assert values(outcome)["clock/nonlinear", "r2", "q"] > 0.95
    assert verdicts(outcome)["raw tells more of q than the clock does"] == "fails"


def test_few_test_episodes_settle_nothing():
    outcome = perform_on(oscillator.episodes(count=15), "probe")
    assert set(verdicts(outcome).values()) == {"lacks evidence"}


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.slow
def test_each_frame_is_encoded_once_and_batches_keep_their_size(stride):
    sizes = []

    class Tokens(torch.nn.Module):
        def forward(self, frames):
            sizes.append(len(frames))
            return SimpleNamespace(last_hidden_state=frames.flatten(2).float())

    perform_on(FILMED, "probe", Tokens(), batch_size=25, stride=stride)
    assert sizes[0] == 2  # to find the width
    assert (max(sizes), sum(sizes[1:])) == (25, 20 * len(range(0, 40, stride)))


class Says(Exact):
    def __init__(self, answer=None, **attributes):
        vars(self).update(attributes, answer=answer)

    def predict(self, data):
        return self.answer(super().predict(data), data)


@pytest.mark.parametrize(
    ("name", "model", "config", "words"),
    [
        (
            "open-loop",
            Says(lambda p, data: p[:, 1:]),
            {},
            r"shape \(3, 16, 2\), but got \(3, 15, 2\)",
        ),
        ("open-loop", Says(lambda p, data: data["state"]), {}, "reached for 'state'"),
        ("open-loop", Says(predicts="pixels"), {}, "predicts: .*'pixels'"),
        ("open-loop", Says(predicts="latent"), {}, "needs the method encode"),
        ("open-loop", len, {}, "to have the method predict"),
        ("open-loop", Exact(), {"horizon": 39}, "A window is 41 steps.*the longest has 40"),
        ("open-loop", Exact(), {"split_by": "group"}, "has no groups"),
        ("open-loop", Exact(), {"quantities": ["y"]}, "quantity.*'y'"),
        ("constraints", Exact(), {}, "Give a law to test"),
        (
            "constraints",
            Exact(),
            {"invariant": lambda state: state},
            "the invariant to return shape",
        ),
        ("permanence", Exact(), {"hide": "occluder"}, "no sensor has any"),
        (
            "probe",
            lambda vectors: vectors[:1],
            {"model.trained_on": "elsewhere"},
            "to return shape",
        ),
    ],
)
def test_a_broken_contract_gets_a_sentence_and_stores_nothing(name, model, config, words, tmp_path):
    with pytest.raises(InputError, match=words):
        worldlab.evaluate(name, model, data=DATA, config=config)
    assert not list(tmp_path.iterdir())


def test_too_few_groups_are_refused_with_the_way_out():
    data = oscillator.episodes(groups=np.arange(20) % 2)
    with pytest.raises(InputError, match=r"has 2 groups.*split_by=episode"):
        worldlab.evaluate("open-loop", Exact(), data=data)


@pytest.mark.slow
def test_evaluate_stores_its_episodes_for_later_runs_to_name(db):
    config = {"learned": {"updates": 0}, "horizon": 2, "invariant": energy}
    first = worldlab.evaluate("constraints", Exact(), data=FILMED_TOO, config=config | JOINTS)
    again = worldlab.evaluate("constraints", Exact(), data="oscillator", config=config | JOINTS)
    assert first.value.tolist() == again.value.tolist()
    assert ask(db, "SELECT DISTINCT dataset, synthetic FROM v_runs") == [("oscillator", 1)]


FILMED_TOO = oscillator.episodes(lambda states: {"joints": states, "camera": drawn(states)})
JOINTS = {"sensors": "joints"}


@pytest.mark.parametrize(
    ("name", "metric", "settings"),
    [
        ("permanence", "hidden_error", {"hide": "blank"}),
        ("constraints", "trajectory_error", {"bounds": {"x": [-9, 9]}}),
    ],
)
@pytest.mark.slow
def test_a_mean_that_lacks_a_quantity_says_so_in_its_population(name, metric, settings):
    states, _ = oscillator.arrays()
    door = np.zeros((20, 40))
    door[0] = np.arange(40)  # which moves in training only under some seeds
    data = oscillator.episodes(state={"x": states[..., 0], "door": door})
    lacks = {
        result.population.endswith(", without door")
        for seed in range(6)
        for result in perform_on(data, name, seed=seed, **settings).results
        if (result.metric, result.condition) == (metric, "")
    }
    assert lacks == {True, False}
