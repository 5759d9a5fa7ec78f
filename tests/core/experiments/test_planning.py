"""`planning`, against models whose scores are known."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.support import oscillator
from tests.support.data import along, perform_on, values, verdicts
from tests.support.environments import Oscillator, Pendulum, Simulated
from tests.support.oscillator import Exact, Rotated, future_actions
from worldlab import Bundle, ExperimentError, InputError
from worldlab.core.basics.errors import UnsupportedError
from worldlab.core.experiments.planning import trials
from worldlab.core.experiments.planning.actions import ActionRange, Actions
from worldlab.core.experiments.planning.cross_entropy import cross_entropy
from worldlab.core.experiments.planning.scorer import Planning

SMALL = {"windows": 12, "horizon": 6, "replan": [2, 6], "candidates": 32, "elites": 4}
PENDULUM = {"id": "Pendulum-v1", "episodes": 30, "steps": 40}
IDLE, LINEAR = "mine plans better than idle", "mine plans better than linear"


def planned(model, made=Oscillator, env=None, objects=None, **settings):
    named = {"factory": "__object__:made", "episodes": 25, "steps": 20} | (env or {})
    objects = {"made": made} | (objects or {})
    return perform_on(named, "planning", model, objects=objects, **SMALL | settings)


def errors(outcome, method="mine", metric="goal_error"):
    return along(outcome, method, metric, axis="replan")


def by_trial(outcome, method="mine", metric="goal_error", level=2):
    rows = (r for r in outcome.results if r.unit and r.level == level)
    return {r.unit: r.value for r in rows if (r.method, r.metric) == (method, metric)}


def budget(outcome, method="mine"):
    return next(each for each in outcome.budgets if each.method == method)


def paths(outcome):
    return Bundle.from_bytes(outcome.artifacts["rollouts.safetensors"])


def on_pendulum(model, **settings):
    return perform_on(PENDULUM, "planning", model, **{"windows": 30} | settings)


def test_the_cross_entropy_method_finds_each_trials_own_least_cost():
    rng = np.random.default_rng(0)
    actions = ActionRange(np.array([-1.0, 2.0]), np.array([1.0, 5.0]), np.array([False, True]))
    best = actions.draw((5, 2), rng)

    def cost(candidates):
        assert actions.holds(candidates)
        return ((candidates - best[:, None]) ** 2).sum(axis=(2, 3))

    guess = np.tile([0.0, 2.0], (5, 2, 1))
    plan = cross_entropy(cost, guess, actions, rng, candidates=200, elites=20, rounds=10)
    assert plan == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("skip", [1, 2])
def test_any_space_of_numbers_becomes_rows_and_comes_back(skip):
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
    space = spaces.Dict(
        grip=inner, move=spaces.Box(-1, 2, (2, 2)), gear=spaces.MultiDiscrete([2, 4]), seed=0
    )
    actions = Actions(space, space.sample(), skip, None)
    rows = actions.range.draw((300,), np.random.default_rng(0))
    taken = actions.as_taken(rows)
    assert len(taken) == 300 * skip and all(map(space.contains, taken))
    assert {int(each["grip"][0]) for each in taken} == {-1, 0, 1}
    assert actions.as_rows(taken) == pytest.approx(rows, abs=1e-6)


def test_an_exact_model_reaches_its_goals_and_keeps_its_promises():
    outcome = planned(Exact())
    assert errors(outcome).max() < 0.02
    assert errors(outcome, "idle") == pytest.approx([1, 1])
    assert errors(outcome, "random").min() > 1
    assert by_trial(outcome, metric="promised_error") == pytest.approx(by_trial(outcome))
    assert (
        len(by_trial(outcome)) == 12
        and by_trial(outcome).keys() == by_trial(outcome, "idle").keys()
    )
    assert verdicts(outcome)[IDLE] == "holds"
    own = budget(outcome)
    assert (own.planner, own.candidates, own.rounds) == ("cross-entropy", 32, 4)
    assert own.model_calls == 128 and "goal" in own.reads and not budget(outcome, "idle").planner


def test_idles_distance_and_the_goals_that_it_solves_follow_from_the_paths():
    outcome = planned(Exact(), quantities="observations[0]", goal_tolerance=0.15)
    kept = paths(outcome)
    ends = {m: kept.arrays[f"observations[0]/{m}"][:, -1] for m in ("goal", "idle", "mine")}
    squares = (ends["idle"] - ends["goal"]) ** 2
    names = [name.partition(", the ")[0] for name in kept.labels["examples"]]
    of_idle = np.array([by_trial(outcome, "idle")[name] for name in names])
    assert of_idle == pytest.approx(squares / squares.mean())
    easy = np.sqrt(of_idle) * values(outcome)["data", "idle_distance", ""] <= 0.15
    assert 0 < easy.sum() == values(outcome)["data", "solved_by_idle", ""] < 12
    assert by_trial(outcome, metric="success_rate") == dict.fromkeys(np.array(names)[~easy], 1)
    assert errors(outcome, "idle", "success_rate").tolist() == [0, 0]
    worst = kept.labels["examples"][2].removesuffix(", the worst trial")
    assert by_trial(outcome)[worst] == max(by_trial(outcome).values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gain", "every_4", "every_16"),
    [
        (1, (0, 0.02), (0, 0.02)),
        (2, (0.01, 0.08), (0.15, 0.4)),
        (0, (0.9, 1.1), (0.8, 1.1)),
        (-1, (4, 20), (2, 6)),
    ],
)
def test_pendulums_with_a_wrong_torque_plan_as_badly_as_it_is_wrong(gain, every_4, every_16):
    outcome = on_pendulum(Pendulum(gain))
    for error, (low, high) in zip(errors(outcome), (every_4, every_16), strict=True):
        assert low <= error < high
    assert (verdicts(outcome)[IDLE] == "holds") == (gain > 0)
    if gain == 1:
        assert verdicts(outcome)[LINEAR] == "holds"
    if gain == -1:
        assert verdicts(outcome)[IDLE] == "fails"
        assert errors(outcome, metric="promised_error")[1] < 0.02


def upright(state, torque):
    cosine, sine, speed = np.asarray(state).T
    return -(np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * torque[:, 0] ** 2)


@pytest.mark.slow
def test_with_the_reward_the_true_pendulum_swings_up_through_whole_episodes():
    outcome = on_pendulum(Pendulum(), reward="__object__:upright", objects={"upright": upright})
    assert errors(outcome, metric="return") > -250
    assert errors(outcome, "random", "return") < -900
    assert verdicts(outcome) == {"mine plans better than random": "holds"}
    assert paths(outcome).arrays["observations[0]/mine"].shape == (6, 200)


class Paying(Oscillator):
    """It pays 1 for each step, and ends once it is pushed hard."""

    def step(self, action):
        state, *_ = super().step(action)
        return state, 1.0, bool(action[0] > 0.98), False, {}


@pytest.mark.slow
def test_the_return_is_the_environments_own_and_stops_where_the_episode_does():
    def returns(function, **settings):
        objects = {"reward": function}
        outcome = planned(Exact(), Paying, objects=objects, reward="__object__:reward", **settings)
        return errors(outcome, metric="return").tolist(), errors(outcome, "idle", "return").tolist()

    assert returns(lambda state, action: -action[:, 0]) == ([20, 20], [20, 20])
    assert returns(
        lambda state, action: -action[:, 0], episode_steps=9, frame_skip=2, horizon=2
    ) == (
        [8],
        [8],
    )
    assert max(returns(lambda state, action: action[:, 0], rounds=8, horizon=2)[0]) < 6
    with pytest.raises(ExperimentError, match=r"under reward to return shape \(\d+\), but got"):
        returns(lambda state, action: action)


class Drawn(Oscillator):
    """It keeps the actions that it is given, and with `scrambled` its stated state is noise."""

    def __init__(self, taken, scrambled=False):
        super().__init__()
        self.taken, self.scrambled = taken, scrambled

    def step(self, action):
        self.taken.append(action[0])
        return super().step(action)

    def truth(self):
        return {"place": np.sin(1e4 * self.state) if self.scrambled else 3 * self.state}


class OfState(Exact):
    predicts = "state"

    def predict(self, data):
        return 3 * super().predict(data)


@pytest.mark.parametrize("model", [Exact, Rotated, OfState])
def test_the_goals_true_state_reaches_only_a_model_that_predicts_the_state(model, monkeypatch):
    monkeypatch.setattr(Planning, "baselines", ())  # which do predict it

    def taken(scrambled):
        actions, objects = [], {"truth": Drawn.truth}
        made, env = partial(Drawn, actions, scrambled), {"state": "__object__:truth"}
        return actions, planned(model(), made, env, objects, replan=2)

    (honest, outcome), (scrambled, _) = taken(False), taken(True)
    assert errors(outcome) < 0.02
    assert (honest == scrambled) == (model is not OfState)
    assert ("goal_state" in budget(outcome).reads) == (model is OfState)


class Diverging(Exact):
    def __init__(self, beyond):
        self.beyond = beyond

    def predict(self, data):
        pushed = np.abs(future_actions(data)).max(axis=1, keepdims=True) > self.beyond
        return np.where(pushed, [np.inf, 1e300], super().predict(data))


@pytest.mark.filterwarnings("error")
def test_a_model_that_diverges_gets_a_bad_score_and_one_that_sometimes_does_is_steered_clear():
    always, sometimes = planned(Diverging(-1)), planned(Diverging(0.9))
    assert errors(always).min() > 0.7
    assert errors(always, metric="diverged_rate").tolist() == [1, 1]
    assert set(verdicts(always).values()) == {"fails"}
    assert errors(sometimes).max() < 0.1 and not errors(sometimes, metric="diverged_rate").any()


class Sampling(Exact):
    def predict(self, data):
        exact = super().predict(data)
        return exact + np.random.normal(0, 0.02, exact.shape)


def test_a_model_that_samples_is_charged_for_each_future_and_repeats_from_its_seed():
    outcome = planned(Sampling(), samples=3)
    assert errors(outcome).max() < 0.05
    assert (budget(outcome).samples, budget(outcome).model_calls) == (3, 3 * 128)
    assert by_trial(outcome) == by_trial(planned(Sampling(), samples=3))


@pytest.mark.slow
def test_every_method_meets_the_same_noise_however_it_is_batched_and_replayed(monkeypatch):
    usual, one = planned(Exact()), Oscillator()
    assert by_trial(usual) == pytest.approx(by_trial(usual, "linear"), abs=1e-3)
    assert by_trial(planned(Exact(), batch_size=7)) == pytest.approx(by_trial(usual))
    assert by_trial(planned(Exact(), lambda: one)) == by_trial(usual)
    monkeypatch.setattr(trials, "_QUICKLY_MADE_S", 0)
    assert by_trial(planned(Exact())) == by_trial(usual)


def test_with_a_frame_skip_an_action_is_several_of_the_environments():
    class Skipping(Exact):
        def predict(self, data):
            actions = future_actions(data)
            singly = actions.reshape(len(actions), -1, 1)
            return oscillator.rolled(data["observations"][:, -1], singly)[:, 1::2]

    outcome = planned(Skipping(), frame_skip=2, horizon=3, replan=[1, 3])
    assert errors(outcome).max() < 0.02
    assert errors(outcome, metric="promised_error") == pytest.approx(errors(outcome))


class InView(Oscillator):
    def reset(self, *, seed=None, options=None):
        self.state = super().reset(seed=seed)[0] / 4
        return self.state, {}


class Seeing(torch.nn.Module):
    """Exact in latents that it reads off frames of the oscillator. It counts the rows encoded."""

    predicts, layout = "latent", "chw"

    def __init__(self, encoded, in_place=False):
        super().__init__()
        self.count, self.in_place = lambda rows: encoded.append(rows), in_place

    def encode(self, data):
        self.count(len(data["observations"]))
        ink, axis = data["observations"][:, :, 0].double(), torch.linspace(-4, 4, 12).double()
        centres = torch.stack([ink.sum(dim) @ axis for dim in (-2, -1)], dim=-1)
        return centres / ink.sum((-2, -1))[..., None]

    def predict(self, data):
        if self.in_place:
            data["observations"].mul_(2)
        return oscillator.rolled(self.encode(data)[:, -1].numpy(), future_actions(data).numpy())


@pytest.mark.slow
def test_a_latent_model_plans_from_pixels_and_encodes_a_context_once_where_that_is_the_same():
    once, each = [], []
    shared, copied = (
        planned(Seeing(encoded, in_place), InView, pixels=True, windows=6)
        for encoded, in_place in ((once, False), (each, True))
    )
    assert errors(shared).max() < 0.05
    assert by_trial(shared) == pytest.approx(by_trial(copied), abs=1e-6)
    assert sum(each) - sum(once) > 0.95 * 6 * 4 * 128
    films = {m: paths(shared).arrays[f"pixels/{m}"].astype(int) for m in ("goal", "mine", "idle")}
    assert films["mine"].shape == films["goal"].shape == (3, 7, 12, 12, 3)
    away = {m: np.abs(each - films["goal"])[:, -1].mean() for m, each in films.items()}
    assert away["mine"] < away["idle"] / 3


@pytest.mark.slow
def test_a_model_of_pixels_plans_for_the_goals_picture():
    class Painting(Seeing):
        predicts = "observations"

        def predict(self, data):
            frames = oscillator.drawn(super().predict(data)).repeat(3, axis=-1)
            return np.moveaxis(frames, -1, -3) / 255

    assert errors(planned(Painting([]), InView, pixels=True, windows=6, replan=6)) < 0.1


class Car:
    def predict(self, data):
        (place, speed), steps = data["observations"][:, -1].T.astype(float), []
        for action in future_actions(data).T:
            speed = speed + (action - 1) * 0.001 - 0.0025 * np.cos(3 * place)
            steps.append(np.stack([place := place + speed, speed], axis=1))
        return np.stack(steps, axis=1)


def test_discrete_actions_are_planned_and_idle_holds_the_commonest():
    env = {"id": "MountainCar-v0", "episodes": 25, "steps": 20, "policy": "__object__:rarely"}
    objects = {"rarely": lambda seen: [0, 1, 2, 2][int(abs(seen[0]) * 1e6) % 4]}
    outcome = perform_on(env, "planning", Car(), objects=objects, **SMALL)
    assert errors(outcome).max() < 0.02
    kept = paths(outcome).arrays
    start = np.stack([kept[f"observations[{at}]/idle"][:, :1] for at in (0, 1)], axis=-1)
    pushed = Car().predict({"observations": start, "actions": np.full((12, 6), 2)})
    assert kept["observations[0]/idle"][:, 1:] == pytest.approx(pushed[..., 0], abs=1e-6)


@pytest.mark.slow
def test_it_plans_in_mujoco():
    pytest.importorskip("mujoco", reason="MuJoCo is not installed")
    env = {"id": "InvertedPendulum-v5", "episodes": 25, "steps": 8, "policy": "__object__:calm"}
    objects = {"calm": lambda seen: np.array([3 * seen[1] + seen[3] + 0.3 * np.sin(1e5 * seen[0])])}
    true = Simulated(env["id"], lambda env, seen: env.set_state(seen[:2], seen[2:]))
    settings = SMALL | {"windows": 5, "horizon": 2, "replan": 1, "action_range": [-1, 1]}
    outcome = perform_on(env, "planning", true, objects=objects, **settings)
    assert errors(outcome) < 0.05 and errors(outcome, "linear") < 0.05


def test_a_users_planner_takes_the_place_of_ours_and_is_charged_for_what_it_tries():
    def shooting(cost, guess, actions, rng):
        drawn = actions.draw((len(guess), 500, guess.shape[1]), rng)
        return drawn[np.arange(len(drawn)), cost(drawn).argmin(axis=1)]

    def by(planner):
        return planned(Exact(), objects={"mine": planner}, planner="__object__:mine")

    own = budget(outcome := by(shooting))
    assert errors(outcome).max() < 0.05
    assert (own.planner, own.candidates, own.rounds) == ("__object__:mine", 500, 1)
    assert errors(by(lambda cost, guess, actions, rng: guess)) == pytest.approx([1, 1])
    for planner, words in (
        (lambda cost, guess, actions, rng: guess + 2, "to give actions from"),
        (lambda cost, guess, actions, rng: guess[0], "to return shape"),
        (lambda cost, guess, actions, rng: cost(guess), "Expected the planner's candidates"),
    ):
        with pytest.raises(ExperimentError, match=words):
            by(planner)


class Unbounded(Oscillator):
    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)


def test_what_cannot_be_planned_in_is_refused_with_the_reason():
    with pytest.raises(UnsupportedError, match="does not replay exactly"):
        planned(Exact(), partial(Oscillator, noise=0.01))
    with pytest.raises(UnsupportedError, match=r"no bounds.*set action_range"):
        planned(Exact(), Unbounded)
    assert errors(planned(Exact(), Unbounded, action_range=[-4, 4])).max() < 0.05
    for wrong in ([-2, 1], [1, -1], [[0, 0], 1]):
        with pytest.raises(InputError, match="action_range"):
            planned(Exact(), action_range=wrong)


def test_goals_that_need_no_action_settle_nothing():
    outcome = planned(Exact(), partial(Oscillator, gain=0))
    assert set(verdicts(outcome).values()) == {"lacks evidence"}
    assert not [each for each in outcome.results if each.metric in ("goal_error", "success_rate")]
    assert "need no plan" in json.loads(outcome.artifacts["not-measured.json"])[0]["reason"]


def test_the_trials_of_one_episode_count_as_one_in_a_claim():
    outcome = planned(Exact(), env={"episodes": 15}, windows=30)
    assert len(by_trial(outcome)) == 30 and verdicts(outcome)[IDLE] == "lacks evidence"


def test_in_a_shift_the_plans_are_taken_in_the_changed_world():
    outcome = planned(Exact(), shifts={"reversed": {"gain": -1}})
    found = {
        r.split: r.value
        for r in outcome.results
        if (r.method, r.metric, r.level, r.unit) == ("mine", "goal_error", 6, None)
    }
    assert found["test"] < 0.02
    assert found["test-reversed"] == pytest.approx(4, rel=0.1)


class Blinking(gymnasium.Wrapper):
    """Its observation is hidden at steps 5 and 6 of every 9."""

    def reset(self, *, seed=None, options=None):
        self.now = 0
        return self.env.reset(seed=seed)[0], {"visible": True}

    def step(self, action):
        self.now += 1
        state, *rest, _ = self.env.step(action)
        visible = self.now % 9 not in (5, 6)
        return state * visible, *rest, {"visible": visible}


def test_while_the_context_is_hidden_the_last_plan_goes_on():
    objects = {"truth": lambda env: {"place": env.unwrapped.state}}
    outcome = planned(
        Exact(), lambda: Blinking(Oscillator()), {"state": "__object__:truth"}, objects
    )
    assert errors(outcome).max() < 0.02
