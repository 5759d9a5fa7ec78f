"""`open-loop` against closed forms, and what a model is and is not shown."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy
import torch

import worldlab
from tests.support import oscillator
from tests.support.data import along, perform_on, verdicts
from tests.support.oscillator import Copies, Exact, Rotated, drawn, future_actions, rolled
from worldlab import Bundle

DATA = oscillator.episodes()
FILMED = oscillator.episodes(drawn)


def test_an_exact_model_scores_0_and_a_copy_of_the_last_step_exactly_1():
    exact, copies = (perform_on(DATA, "open-loop", model()) for model in (Exact, Copies))
    for quantity in ("", "x", "v"):
        assert along(exact, "mine", "nmse", quantity).tolist() == [0] * 16
        assert along(copies, "mine", "nmse", quantity).tolist() == [1] * 16
        assert along(copies, "no-change", "nmse", quantity).tolist() == [1] * 16
    assert along(copies, "mine", "observation_nmse") == pytest.approx(1)
    assert along(copies, "mine", "action_sensitivity").tolist() == [1] * 16
    assert along(exact, "linear", "nmse").max() < 1e-6
    assert set(verdicts(exact).values()) == {"holds"}
    assert verdicts(copies)["mine beats no-change at horizon 16"] == "fails"


def test_an_exact_model_in_a_rotated_latent_space_scores_near_0():
    outcome = perform_on(DATA, "open-loop", Rotated())
    assert along(outcome, "mine", "nmse").max() < 1e-6
    assert along(outcome, "mine/floor", "nmse").max() < 1e-6
    assert {budget.method for budget in outcome.budgets if budget.oracle} == {"mine/floor"}


def test_the_scores_are_those_of_a_plain_loop_over_the_test_windows():
    outcome = perform_on(DATA, "open-loop", horizon=5)
    units = {r.unit: r.value for r in outcome.results if r.unit and r.key[:6] == KEY}
    states = oscillator.arrays()[0][[int(unit) for unit in units], :, 0]
    before, last, true = states[:, :-6], states[:, 1:-5], states[:, 6:]
    errors, still = (last + 5 * (last - before) - true) ** 2, ((last - true) ** 2).mean()
    assert along(outcome, "constant-velocity", "nmse", "x")[-1] == pytest.approx(
        errors.mean() / still
    )
    assert list(units.values()) == pytest.approx(errors.mean(axis=1) / still)


KEY = ("constant-velocity", "nmse", "test", "x", "horizon", 5)


def test_angles_are_compared_around_the_circle():
    spun = np.random.default_rng(0).uniform(0, 6, (10, 1)) + 0.9 * np.arange(30)
    wrapped = (spun + np.pi) % (2 * np.pi) - np.pi
    data = worldlab.Episodes(wrapped[..., None], state={"angle": wrapped}, angles=["angle"])
    outcome = perform_on(data, "open-loop", horizon=3)
    assert along(outcome, "constant-velocity", "nmse").max() < 1e-20
    assert "It needs actions" in outcome.artifacts["not-measured.json"].decode()


def test_one_step_of_context_goes_on_at_the_recorded_velocity():
    speed = np.random.default_rng(0).normal(size=(10, 1)) + 0.01 * np.arange(30)
    place = 0.1 * speed.cumsum(axis=1)
    data = worldlab.Episodes(np.dstack([place, speed]), step_s=0.1)
    outcome = perform_on(data, "open-loop", context=1, horizon=2)
    assert along(outcome, "constant-velocity", "nmse", "observations[0]").max() < 0.01


class Spy(Exact):
    handed = ()

    def __deepcopy__(self, memo):
        return self

    def predict(self, data):
        self.handed += (dict(data),)
        return super().predict(data)


def test_a_model_is_handed_the_context_and_the_actions_and_nothing_later():
    perform_on(DATA, "open-loop", spy := Spy(), context=3, horizon=4, batch_size=50)
    shapes = {name: each.shape for name, each in spy.handed[0].items()}
    assert shapes == {"observations": (50, 3, 2), "actions": (50, 6, 1), "visible": (50, 3)}
    assert all(each.base is None for data in spy.handed for each in data.values())


@pytest.mark.parametrize("observe", [lambda states: states, drawn], ids=["vectors", "frames"])
@pytest.mark.slow
def test_changing_what_follows_the_context_changes_no_prediction(observe):
    class Reads:
        predicts = "state"

        def predict(self, data):
            seen = data["observations"].reshape(len(data["actions"]), -1).mean(axis=1)
            return (seen[:, None, None] + future_actions(data)).repeat(2, axis=2)

    def predictions(states):
        data = worldlab.Episodes(
            observe(states), actions, {"x": states[..., 0], "v": states[..., 1]}
        )
        outcome = perform_on(data, "open-loop", Reads(), horizon=4, learned={"updates": 3})
        arrays = Bundle.from_bytes(outcome.artifacts["rollouts.safetensors"]).arrays
        return arrays, sorted({int(result.unit) for result in outcome.results if result.unit})

    states, actions = oscillator.arrays(steps=6)  # one window in each episode
    before, tested = predictions(states)
    states[tested, 2:] += 1
    after, _ = predictions(states)
    assert len(before) == 2 * 6
    for name, values in before.items():
        assert np.allclose(values, after[name], equal_nan=True) == ("true" not in name), name


def test_what_is_fitted_sees_whole_training_groups_alone():
    class Notes(Spy):
        def fit(self, train, dev):
            self.seen = [set(np.unique(each["observations"][..., 2])) for each in (train, dev)]

        def predict(self, data):
            self.seen.append(set(np.unique(data["observations"][..., 2])))
            return Copies().predict(data)

    groups = np.arange(20) % 5
    marked = lambda states: np.dstack([states, groups[:, None].repeat(40, axis=1)])  # noqa: E731
    data = oscillator.episodes(marked, groups=groups)
    outcome = perform_on(data, "open-loop", model := Notes(), train=True)
    train, dev, test = model.seen[:3]
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (3, 1, 1, 5)
    assert "split by group" in outcome.results[0].population
    outcome = perform_on(data, "open-loop", model := Notes(), train=True, split_by="episode")
    assert model.seen[0] & model.seen[2] and "split by episode" in outcome.results[0].population


def test_a_spread_gives_coverage():
    class Calibrated(Exact):
        def predict(self, data):
            mean = super().predict(data)
            return mean + np.random.default_rng(0).normal(0, 0.1, mean.shape), 0.1 + 0 * mean

    outcome = perform_on(DATA, "open-loop", Calibrated())
    assert along(outcome, "mine", "coverage_90").mean() == pytest.approx(0.9, abs=0.02)
    (lacking,) = json.loads(perform_on(DATA, "open-loop", Exact()).artifacts["not-measured.json"])
    assert (lacking["method"], lacking["metric"]) == ("mine", "coverage_90")


class CopiesFrames(torch.nn.Module):
    layout, trained_on = "chw", "elsewhere"

    def predict(self, data):
        frames = data["observations"]
        assert (
            frames.shape[2:] == (1, 12, 12) and frames.dtype == torch.float32 and frames.max() <= 1
        )
        return frames[:, -1:].expand(-1, future_actions(data).shape[1], -1, -1, -1)


@pytest.mark.parametrize("model", [Copies, CopiesFrames])
@pytest.mark.slow
def test_frames_are_scored_as_pixels_and_as_the_state_that_they_show(model):
    outcome = perform_on(FILMED, "open-loop", model(), horizon=4)
    for pixels in ("", "moving"):
        assert along(outcome, "mine", "observation_nmse", pixels) == pytest.approx(1, abs=1e-4)
    assert along(outcome, "mine", "nmse") == pytest.approx(1, abs=0.1)
    assert along(outcome, "mine/floor", "nmse").max() < 0.05
    oracles = {budget.method for budget in outcome.budgets if budget.oracle}
    assert oracles == {"mine/floor", "no-change", "constant-velocity"}
    films = Bundle.from_bytes(outcome.artifacts["rollouts.safetensors"]).arrays
    assert (films["observations/mine"][:, -1] == films["observations/true"][:, 1]).all()


def test_several_sensors_are_channels_and_a_model_gets_those_that_it_reads():
    class OfJoints:
        predicts, reads = "state", ("joints", "actions")

        def predict(self, data):
            assert set(data) == {"joints", "actions"}
            return rolled(data["joints"][:, -1], data["actions"][:, 1:])

    data = oscillator.episodes(lambda states: {"joints": states, "camera": drawn(states)})
    outcome = perform_on(data, "open-loop", OfJoints(), horizon=2)
    assert not along(outcome, "mine", "nmse").any()
    assert {b.method: b.reads for b in outcome.budgets}["linear"] == {"joints", "camera", "actions"}


def test_a_rollout_that_blows_up_is_kept_as_it_is():
    class Explodes:
        def predict(self, data):
            with np.errstate(all="ignore"):
                return rolled(data["observations"][:, -1], future_actions(data), gain=1e30)

    errors = along(perform_on(DATA, "open-loop", Explodes()), "mine", "nmse")
    assert np.isfinite(errors[0]) and not np.isfinite(errors[-1])


@pytest.mark.slow
def test_our_model_learns_with_discrete_actions():
    env = {"id": "CartPole-v1", "episodes": 60}
    outcome = perform_on(env, "open-loop", horizon=4, learned={"updates": 200})
    assert along(outcome, "learned", "nmse").max() < 0.05
    assert along(outcome, "learned", "action_sensitivity").min() > 10


def test_a_model_that_diverges_fails_and_a_narrow_win_lacks_evidence():
    class Diverges(Exact):
        def predict(self, data):
            return super().predict(data) * np.nan

    class Jitters(Copies):
        def predict(self, data):
            return super().predict(data) + 0.02 * np.sin(1e3 * future_actions(data))

    assert set(verdicts(perform_on(DATA, "open-loop", Diverges())).values()) == {"fails"}
    outcome = perform_on(DATA, "open-loop", Jitters())
    assert along(outcome, "mine", "nmse")[-1] != 1
    assert verdicts(outcome)["mine beats no-change at horizon 16"] == "lacks evidence"


def test_rmse_is_in_each_quantitys_own_units():
    class Off(Exact):
        def predict(self, data):
            return super().predict(data) + [0.5, -3]  # noqa: RUF005

    outcome = perform_on(DATA, "open-loop", Off())
    assert along(outcome, "mine", "rmse", "x") == pytest.approx(0.5)
    assert along(outcome, "mine", "rmse", "v") == pytest.approx(3)


def test_a_budget_describes_the_model_and_its_readout_has_its_own():
    class Encoder(torch.nn.Linear):
        train_updates = 70

    for test, method in (("probe", "mine/linear"), ("permanence", "mine")):
        outcome = perform_on(DATA, test, Encoder(2, 5))
        (budget,) = (each for each in outcome.budgets if each.method == method)
        assert (budget.supervision, budget.updates, budget.parameters) == (set(), 70, 15)
        assert budget.readout_supervision == {"state"} and budget.readout_parameters


def l1(predicted, true):
    return abs(predicted - true).reshape(*true.shape[:2], -1).mean(-1)


l1.better = "lower"


@pytest.mark.slow
def test_a_users_metric_gets_what_the_model_predicts():
    def scored(model, data, metric=l1):
        config = {"horizon": 2, "learned.updates": 0}
        found = worldlab.evaluate(
            "open-loop", model, data=data, metrics={"l1": metric}, config=config
        )
        return found.query("metric == 'l1' and level == 2").set_index("method")

    with pytest.raises(
        worldlab.InputError, match=r"metric l1 to return shape \(3, 2\), but got \(3,\)"
    ):
        scored(Exact(), DATA, lambda predicted, true: l1(predicted, true)[:, 0])
    assert not Path("worldlab.db").exists()
    found = scored(Copies(), DATA)
    assert found.value["Copies"] == found.value["no-change"] > 0.1 and set(found.better) == {
        "lower"
    }
    latents = scored(Rotated(), DATA)
    assert latents.value.to_dict() == {"Rotated": pytest.approx(0, abs=1e-12)}
    assert latents.population["Rotated"].endswith("in the latent")
    pixels = scored(Copies(), FILMED).value["Copies"]
    assert scored(CopiesFrames(), FILMED).value["CopiesFrames"] == pytest.approx(pixels / 255)


def ssim(first, second):
    """Wang and others' definition, for two grey pictures from 0 to 255."""

    def local(values):
        return scipy.ndimage.gaussian_filter(values, 1.5, radius=5)[5:-5, 5:-5]

    a, b, small, large = local(first), local(second), 2.55**2, 7.65**2
    variances, both = local(first**2 + second**2) - a**2 - b**2, local(first * second) - a * b
    return np.mean(
        (2 * a * b + small) * (2 * both + large) / (a**2 + b**2 + small) / (variances + large)
    )


@pytest.mark.slow
def test_each_sensor_has_its_error_and_frames_their_picture_metrics():
    class Dims(Copies):
        def predict(self, data):
            joints = Exact().predict({"observations": data["joints"], "actions": data["actions"]})
            return {"joints": joints, "camera": 0.5 * data["camera"][:, -1:]}

    data = oscillator.episodes(lambda states: {"joints": states, "camera": drawn(states)}, steps=3)
    outcome = perform_on(data, "open-loop", Dims(), horizon=1)
    tested = sorted({int(result.unit) for result in outcome.results if result.unit})
    frames = drawn(oscillator.arrays(steps=3)[0][tested])[..., 0].astype(float)
    pairs = list(zip(0.5 * frames[:, 1], frames[:, 2], strict=True))
    decibels = [10 * np.log10(255**2 / np.mean((a - b) ** 2)) for a, b in pairs]
    assert along(outcome, "mine", "psnr") == pytest.approx(np.mean(decibels), rel=1e-4)
    assert along(outcome, "mine", "ssim") == pytest.approx(
        np.mean([ssim(*p) for p in pairs]), rel=1e-3
    )
    joints, camera, both = (
        along(outcome, "mine", "observation_nmse", c) for c in ("joints", "camera", "")
    )
    assert joints == 0 and both == pytest.approx(camera / 2) and camera > 1


@pytest.mark.slow
def test_the_best_the_median_and_the_worst_episode_keep_their_frames():
    outcome = perform_on(FILMED, "open-loop", Copies(), horizon=4)
    errors = {r.unit: r.value for r in outcome.results if r.unit and r.key[:6] == OWN_KEY}
    ranked, kept = (
        sorted(errors, key=errors.get),
        Bundle.from_bytes(outcome.artifacts["rollouts.safetensors"]),
    )
    assert [each[:4] for each in kept.labels["examples"]] == [ranked[at] for at in (0, 2, 3, 1)]
    assert kept.labels["examples"][2].endswith("the worst episode")
    assert len(kept.arrays["observations/mine"]) == 3 and len(kept.arrays["x/linear"]) == 4
    step = int(kept.labels["examples"][2].split()[3].rstrip(","))
    true = drawn(oscillator.arrays()[0][int(ranked[3]), step : step + 6])
    assert np.array_equal(kept.arrays["observations/true"][2], true)


OWN_KEY = ("mine", "nmse", "test", "", "horizon", 4)
