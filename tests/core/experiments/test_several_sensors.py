"""`sensor-consistency` and `fusion` on episodes, against a closed form."""

from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import worldlab
from tests.support.app import Page
from tests.support.data import along, perform_on, verdicts
from worldlab.core.basics.errors import BudgetError, InputError, UnsupportedError
from worldlab.core.contract.experiment import Context
from worldlab.core.experiments import registry

KEEP, PUSH = 0.9, 0.19**0.5
SMALL = {"context": 1, "horizon": 2, "windows": 200}
QUICK = {"sensor-consistency": {"resamples": 100}, "fusion": {}}


def noisy(episodes=400, steps=40, *, sees=(1, 1), steered=0, seed=0, **others):
    """x' = 0.9 x + √0.19 a. Each sensor shows x times its `sees`, plus unit noise."""
    rng = np.random.default_rng(seed)
    x, actions = np.empty((episodes, steps, 1)), rng.normal(size=(episodes, steps, 1))
    x[:, 0] = rng.normal(size=(episodes, 1))
    for step in range(steps - 1):
        actions[:, step] -= steered * x[:, step]
        x[:, step + 1] = KEEP * x[:, step] + PUSH * actions[:, step]
    sensors = {name: s * x + rng.normal(size=x.shape) for name, s in zip("abc", sees, strict=False)}
    return worldlab.Episodes(sensors, actions, state={"x": x}, name="noisy", **others)


class Best:
    """The best predictor from one step of any of those sensors."""

    any_sensors, predicts, trained_on = True, "state", "elsewhere"

    def start(self, data):
        seen = [data[name] for name in "abc" if name in data]
        return sum(seen) / (len(seen) + 1)

    def predict(self, data):
        x, path = self.start(data)[:, -1], []
        for action in data["actions"][:, data["visible"].shape[1] - 1 :].swapaxes(0, 1):
            path.append(x := KEEP * x + PUSH * action)
        return np.stack(path, axis=1)


class Sampling(Best):
    def start(self, data):
        mean = super().start(data)
        return mean + np.random.normal(size=mean.shape)


class OfLatents(Best):
    predicts = "latent"

    def encode(self, data):
        return self.start(data)


class OfObservations(Best):
    predicts = "observations"

    def predict(self, data):
        return {name: super(OfObservations, self).predict(data) for name in "abc" if name in data}


def run(test, data, model=None, **settings):
    return perform_on(data, test, model, **SMALL | QUICK[test] | settings)


@pytest.mark.slow
@pytest.mark.parametrize("model", [Best, OfLatents, Sampling])
def test_two_noisy_sensors_give_the_closed_form(model):
    data, settings = noisy(), {"windows": 3000, "samples": 3}
    fused, agreed = (run(test, data, model(), **settings) for test in sorted(QUICK))
    # (y + y') / 3 misses x by 2x/3, x'/3 and two noises of a third.
    wanted = {"/a": 1 / 2, "/b": 1 / 2, "": 1 / 3, "/averaged": 3 / 8, "/mismatched": 7 / 9}
    for method in ("mine", "linear"):
        for part, value in wanted.items():
            assert along(fused, method + part, "nmmse") == pytest.approx([value] * 2, rel=0.12)
        assert along(agreed, method, "gap") == pytest.approx([2, 2], rel=0.1)
        assert along(agreed, method, "gap_p_value").max() < 0.01
    assert along(agreed, "shuffled-control", "gap") == pytest.approx([1, 1], abs=0.03)
    assert along(fused, "population", "nmmse") == pytest.approx([1, 1])
    assert verdicts(fused)["With all sensors, mine beats each single sensor"] == "holds"
    marks = agreed.evidence.units("mine/a", "nmmse", axis="horizon", level=2).values()
    mean = np.average([each.value for each in marks], weights=[each.n for each in marks])
    assert len(marks) == 80 and mean == pytest.approx(along(agreed, "mine/a", "nmmse")[-1])


@pytest.mark.parametrize("sees", [(1, 0), (0, 0)])
def test_unrelated_sensors_give_a_gap_of_1_though_the_actions_tell_the_state(sees):
    data = noisy(sees=sees, steered=0.5)
    outcome = run("sensor-consistency", data, Best(), context=3, windows=3000)
    for method in ("mine", "linear"):
        assert along(outcome, method, "gap") == pytest.approx([1, 1], abs=0.05)
        claim = f"With {method}, the sensors agree more on the same episode than on a wrong one"
        assert verdicts(outcome)[claim] != "holds"


def test_of_three_sensors_each_pair_has_its_gap_and_groups_have_theirs():
    data = noisy(sees=(1, 1, 0), groups=[str(at % 20) for at in range(400)])
    outcome = run("sensor-consistency", data, Best(), windows=3000)
    gaps = [along(outcome, "mine", "gap", pair)[-1] for pair in ("a and b", "a and c", "")]
    assert gaps == pytest.approx([2, 1, 10 / 8], rel=0.1)
    assert verdicts(outcome)["With mine, the gap survives within groups"] == "holds"


def test_a_sensor_that_shows_nothing_adds_nothing():
    found = verdicts(run("fusion", noisy(sees=(1, 0)), Best(), windows=2000))
    assert found["With all sensors, mine beats each single sensor"] == "fails"


class Greedy(Best):
    """Its answers depend on every number that it is handed, in `fit` too."""

    reads, supervision = ("a", "b", "actions", "visible"), ("state", "b")

    def fit(self, train, dev):
        self.taught = sum(each.sum() for data in (train, dev) for each in data.values())
        return 7

    def start(self, data):
        return super().start(data) + np.sin(self.taught + sum(map(np.sum, data.values())))


@pytest.mark.parametrize("model", [Greedy, OfLatents, OfObservations, Sampling])
def test_scrambling_a_sensor_moves_no_branch_that_lacks_it(model):
    data, scrambled = noisy(20, 10), noisy(20, 10)
    # It even comes to show the state itself, which a baseline or a readout would then take from it.
    scrambled.vectors["b"][:] = data.state["x"].reshape(-1, 1)
    settings = {"train": model is Greedy, "learned": {"updates": 2 * (model is Greedy), "width": 4}}
    before, after = (run("fusion", each, model(), **settings).results for each in (data, scrambled))
    moved = {each.method for each, other in zip(before, after, strict=True) if each != other}
    unmoved = {"mine/a", "linear/a", "population", "data"}
    assert {each.method for each in before} - moved - {"learned/a"} == unmoved
    assert "learned/a" not in moved


def test_a_branch_that_predicts_the_other_sensor_too_is_credited_with_it():
    class Across(Best):
        predicts = "observations"

        def start(self, data):
            return data["a"] if (b := data.get("b")) is None else b ** (1 / 5) - 9

        def predict(self, data):
            return {"a": (x := super().predict(data)), "b": (x + 9) ** 5}

    plain = noisy(20, 10)
    x, actions = (each.reshape(20, 10, 1) for each in (plain.state["x"], plain.actions))
    sensors = {"a": x, "b": (x + 9) ** 5}
    outcome = run("fusion", worldlab.Episodes(sensors, actions, state={"x": x}), Across())
    assert along(outcome, "mine/b", "nmmse").max() < 1e-8
    (budget,) = (each for each in outcome.budgets if each.method == "mine/b")
    assert budget.reads == {"b", "actions", "visible"} and not budget.readout_supervision


def test_a_budget_has_what_each_copy_was_handed_and_spent():
    outcome = run("fusion", noisy(20, 10), Greedy(), train=True)
    found = {each.method: each for each in outcome.budgets}
    assert found["population"].reads == {"actions"} and found["linear/b"].reads == {"b", "actions"}
    own = {
        name: (b.reads - {"actions", "visible"}, b.supervision, b.updates)
        for name, b in found.items()
    }
    assert own["mine/a"] == ({"a"}, {"state"}, 7)
    assert own["mine"] == own["mine/mismatched"] == ({"a", "b"}, {"state", "b"}, 7)
    assert own["mine/averaged"] == ({"a", "b"}, {"state", "b"}, 14)
    trained = type("Trained", (Best,), {"train_updates": 9})()
    budgets = run("sensor-consistency", noisy(20, 10), trained).budgets
    assert {each.updates for each in budgets if each.method.startswith("mine")} == {9}


def test_each_branch_of_our_model_resumes_from_its_own_state(monkeypatch):
    monkeypatch.setattr("worldlab.core.models.training.SAVE_SECONDS", 0)
    data, test, kept = noisy(20, 10), registry.load("fusion", ["env"]), []
    config = test.config(dataset="noisy", learned={"updates": 2, "width": 4}, **SMALL)

    def results(**given):
        records = test.run(config, Context(0, dataset=data, **given))
        return [each for each in records if hasattr(each, "metric")]

    assert results(save=kept.append) == results(saved=kept[0])


def test_a_model_that_diverges_from_one_sensor_fails_its_claim():
    class Diverging(Best):
        def start(self, data):
            return super().start(data) * (1 if "b" in data else np.inf)

    for test in QUICK:
        outcome = run(test, noisy(40, 10), Diverging())
        assert not np.isfinite(along(outcome, "mine/a", "nmmse")).any()
        assert np.isfinite(along(outcome, "mine/b", "nmmse")).all()
        assert not {
            v for c, v in verdicts(outcome).items() if "mine" in c and "mismatched" not in c
        } & {"holds"}


def test_what_cannot_be_tested_is_refused_with_the_reason():
    data = noisy(20, 10)

    def changed(**attributes):
        return type("Mine", (Best,), attributes)()

    with pytest.raises(UnsupportedError, match="any_sensors = True"):
        run("fusion", data, changed(any_sensors=False))
    with pytest.raises(UnsupportedError, match="mine/b does not list b in its reads"):
        run("fusion", data, changed(reads=["a", "actions", "visible"]))
    with pytest.raises(BudgetError, match="declares any_sensors, so it must work with only a"):
        run("fusion", data, changed(start=lambda self, data: data["b"]))
    with pytest.raises(UnsupportedError, match="only a of noisy; give more under sensors"):
        run("fusion", data, sensors=["a"])
    with pytest.raises(UnsupportedError, match="a Dict observation, or set pixels=true"):
        run("fusion", "Pendulum-v1")


class Slider(gymnasium.Env):
    """Its frame shows where it is, and its observation only a second, slower number."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Box(-np.inf, np.inf, (1,), float)

    def __init__(self, drift=0.0):
        self.drift = drift

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2)
        return self.seen(), {}

    def step(self, action):
        self.state = 0.95 * self.state + 0.05 * action + self.drift
        return self.seen(), 0.0, False, False, {}

    def seen(self):
        return self.state[1:]

    def render(self):
        return np.full((4, 4, 3), 128 + 100 * self.state[0]).astype(np.uint8)


class Keyed(Slider):
    observation_space = spaces.Dict(dict.fromkeys("ab", Slider.observation_space))

    def seen(self):
        return {"a": self.state[:1], "b": self.state[1:]}


class Noting(Best):
    handed: ClassVar = set()

    def start(self, data):
        self.handed.add(
            frozenset((n, a.ndim) for n, a in data.items()) - {("actions", 3), ("visible", 2)}
        )
        return np.zeros((len(data["actions"]), 1, 2))


def test_a_camera_beside_a_vector_is_blind_to_what_it_does_not_show():
    env = {"factory": "__object__:make", "state": "__object__:state", "episodes": 30, "steps": 6}
    objects = {"make": Slider, "state": lambda e: {"place": e.state[0], "other": e.state[1]}}
    Noting.handed.clear()
    shifts = {"windy": {"drift": 0.01}}
    outcome = run("fusion", env, Noting(), pixels=True, objects=objects, shifts=shifts)
    camera, vector = ("pixels", 5), ("vector", 3)
    assert Noting.handed == set(map(frozenset, [[camera], [vector], [camera, vector]]))

    def error(method, quantity, split="test"):
        return outcome.evidence.value(method, "nmmse", quantity, split, axis="horizon", level=1)

    assert max(error("linear/pixels", "place"), error("linear/vector", "other")) < 0.01
    assert min(error("linear/pixels", "other"), error("linear/vector", "place")) > 0.7
    assert error("linear", "") < min(0.01, error("linear", "", "test-windy"))


@pytest.mark.slow
def test_check_model_says_whether_a_model_can_take_the_two_tests():
    env = {"env": Keyed, "config": {"horizon": 2, "env.steps": 20}}
    sound, plain = Noting(), type("Plain", (Noting,), {"any_sensors": False})()
    assert [worldlab.check_model(sound, **env)[test] for test in QUICK] == [None, None]
    assert "any_sensors = True" in worldlab.check_model(plain, **env)["fusion"]
    needy = type("Needy", (Best,), {"start": lambda self, data: data["a"] + data["b"]})()
    with pytest.raises(InputError, match="declares any_sensors"):
        worldlab.check_model(needy, data=noisy(20, 30))


@pytest.mark.slow
def test_the_card_has_both_tests_and_the_page_the_blind_spots(cli):
    config = {"context": 1, "horizon": 2, "windows": 200, "learned.updates": 0}
    data = noisy(200, 6)
    worldlab.evaluate("all", Best(), data=data, config=config, study="s")
    card = worldlab.open().card("s").set_index("test").loc[list(QUICK)]
    assert list(card.baseline) == ["linear"] * 2 and card.claims.tolist() == [3, 3]
    # In the closed form the branches are just as far from each other as from the population.
    assert card.claims_held["sensor-consistency"] == 2 and "fails" not in set(card.verdict)
    cells = Page("fusion?study=s").marks("plot-0-0")
    assert set(cells.method) == {m + s for m in ("Best", "linear") for s in ("", "/a", "/b")}


@pytest.mark.slow
@pytest.mark.parametrize("test", ["fusion", "sensor-consistency"])
def test_an_environment_with_no_model_passes_the_check_before_it_is_queued(cli, test):
    settings = "env=Pendulum-v1 pixels=true env.size=8 env.steps=4 horizon=2"
    assert "queued 1 run" in cli("submit", test, *(f"--set={e}" for e in settings.split())).err
