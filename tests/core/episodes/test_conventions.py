"""Recordings mean what their makers meant: an exact model scores 0, or the data is refused."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import worldlab
from tests.support import oscillator
from tests.support.data import along, perform_on
from tests.support.oscillator import Exact, future_actions
from worldlab import Episodes, InputError
from worldlab.core.basics.errors import ExperimentError
from worldlab.core.episodes import kinds
from worldlab.core.episodes.assembly.assemble import assemble
from worldlab.core.episodes.readers.formats import read_episodes
from worldlab.core.episodes.roles import Found, Recording, Roles

STATES, ACTIONS = oscillator.arrays()
PUSHES = np.array([0.5, -1, 1, 0])  # of each choice, in no order


def score(data, model=None, method="mine", metric="nmse", **settings):
    outcome = perform_on(data, "open-loop", model, horizon=4, **settings)
    return along(outcome, method, metric).max()


def driven(pushes, seed=0):
    """The oscillator's states under pushes (episode, step)."""
    states = [np.random.default_rng(seed).normal(size=(len(pushes), 2))]
    for push in pushes.T:
        states.append(states[-1] @ oscillator.A.T + push[:, None] * oscillator.B)
    return np.stack(states, axis=1)


def table(observations, actions, *lines, times=None):
    """Through a CSV, whose columns do not say what they are."""
    episode, step = np.indices(actions.shape).reshape(2, -1)
    columns = {"e": episode, "t": step if times is None else times[step], "u": actions.ravel()}
    columns |= dict(zip("xv", observations[episode, step].T, strict=True))
    pd.DataFrame(columns).to_csv("all.csv", index=False)
    keys = 'name="a"', 'kind="episodes"', 'path="all.csv"', 'episode="e"', 'time="t"', 'actions="u"'
    Path("dataset.toml").write_text("\n".join([*keys, 'observations={o=["x","v"]}', *lines]))
    return read_episodes(Path("dataset.toml"), None, [], False)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_actions_that_led_to_their_steps_are_refused_until_that_is_said(filler):
    late = np.pad(
        ACTIONS[:, : STATES.shape[1] - 1], ((0, 0), (1, 0), (0, 0)), constant_values=filler
    )
    with pytest.raises(InputError, match=r'first action is zero.*actions_lead = "to"'):
        Episodes(STATES, late)
    assert score(Episodes(STATES, late, actions_lead="to"), Exact()) == 0
    assert score(Episodes(STATES, np.nan_to_num(late), actions_lead="from"), Exact()) > 0.1


def test_episodes_that_begin_at_rest_or_with_a_common_choice_are_not_refused():
    resting = np.random.default_rng(0).normal(size=STATES.shape[:2]) * (
        np.arange(STATES.shape[1]) > 3
    )
    Episodes(STATES, resting)
    Episodes(STATES[:3], np.tile(np.arange(STATES.shape[1]) % 2, (3, 1)))


@pytest.mark.parametrize("side_by_side", [1, 4])
def test_a_last_step_that_follows_a_reset_is_dropped(side_by_side):
    reset = STATES.copy()
    reset[:-side_by_side, -1], reset[-side_by_side:, -1] = STATES[side_by_side:, 0], 7
    assert score(Episodes(reset, ACTIONS, auto_reset=False), Exact()) > 0.01
    assert score(data := Episodes(reset, ACTIONS), Exact()) == 0
    assert "after a reset" in str(data.report) and data.lengths[0] == STATES.shape[1] - 1


def test_a_reset_is_seen_in_frames_alone_but_not_in_a_small_world_by_chance():
    frames = np.random.default_rng(0).integers(256, size=(5, 6, 8, 8, 3), dtype=np.uint8)
    frames[:-1, -1] = frames[1:, 0]
    assert Episodes(frames).lengths.tolist() == [5] * 5
    cells = np.random.default_rng(0).integers(4, size=(40, 6, 1))
    assert Episodes(cells).lengths.tolist() == [6] * 40


class AlmostExact(Exact):
    def predict(self, data):
        own = super().predict({**data, "observations": data["observations"][..., :2]})
        return np.dstack([own, data["observations"][:, -1:, 2:] + 1e-4 + 0 * own[..., :1]])


@pytest.mark.parametrize(
    ("level", "bit"),
    [
        (0.7, np.spacing(np.float32(0.7))),
        (0.7, np.spacing(0.7)),
        (0, 1e-16),
        (np.linspace(1, 1.9, len(STATES))[:, None], np.spacing(np.float32(1))),  # each its goal
    ],
)
def test_a_column_that_changes_only_by_rounding_is_still(level, bit):
    jitter = level + bit * np.random.default_rng(0).integers(-1, 2, STATES.shape[:2]).astype(float)
    data = Episodes(np.dstack([STATES, jitter]), ACTIONS)
    assert score(data, AlmostExact()) == score(data, AlmostExact(), metric="observation_nmse") == 0


def test_what_moves_little_beside_its_size_is_not_still():
    latitude, count = 47 + 1e-6 * STATES[..., 0], 2e7 + np.indices(STATES.shape[:2])[1] % 3
    assert Episodes(np.dstack([latitude, count, 1e-9 * STATES[..., 0]])).still == []


TURN = Rotation.from_rotvec([0.1, 0.3, 0.2])


def spun(starts, steps):
    return np.stack([(TURN**step * starts).as_quat() for step in steps], axis=1)


class Spinning:
    """It predicts quaternions with no regard to their sign."""

    def predict(self, data):
        last = data["observations"][:, -1]
        turned = spun(Rotation.from_quat(last[:, 1:]), range(1, 5))
        return np.dstack([last[:, None, :1] + np.arange(1, 5)[:, None], turned])


def poses():
    turned = spun(Rotation.from_quat(np.random.default_rng(0).normal(size=(20, 4))), range(30))
    return np.dstack([np.indices((20, 30))[1], turned * np.sign(turned[..., 3:])])


def test_quaternions_are_compared_as_rotations():
    with pytest.raises(InputError, match=r'set quaternions = \["observations\[1:5\]"\]'):
        Episodes(poses())
    assert score(Episodes(poses(), trusted=["observations"]), Spinning()) > 0.3
    data = Episodes(poses(), quaternions=["observations[1:5]"])
    assert list(data.state) == ["observations[0]", "observations[1:5]"]
    copied = Episodes(poses(), state={"turn": poses()[..., 1:]}, quaternions=["turn"])
    assert copied.meanings["vectors/observations"].magnitude.tolist() == [True] + [False] * 4
    data = kinds.from_bytes("stored", data.to_bytes())
    outcome = perform_on(data, "open-loop", Spinning(), horizon=4)
    for method in ("mine", "constant-velocity", "linear"):
        assert along(outcome, method, "nmse").max() < 1e-8
    assert along(outcome, "mine", "observation_nmse").max() < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("test", ["open-loop", "probe", "permanence"])
def test_no_score_depends_on_how_a_state_is_written(test):
    """Signs and full turns are drawn anew, and the choices renumbered."""
    rng, found = np.random.default_rng(0), []
    mode, angle = np.indices((20, 30)).sum(axis=0) % 3, 50 * poses()[..., 1]
    for changed in (0, 1):
        sign = rng.choice([-1, 1], (20, 30, 1)) ** changed
        state = {"q": poses()[..., 1:] * sign, "mode": mode**2 * 5 if changed else mode}
        state["angle"] = angle + 360 * changed * rng.integers(-1, 2, (20, 30))
        data = Episodes(state, quaternions=["q"], degrees=["angle"], choices=["mode"])
        results = perform_on(data, test, learned={"updates": 5}).results
        found.append({each.key: each.value for each in results if each.metric != "probe_strength"})
    assert found[1] == pytest.approx(found[0], rel=1e-3, abs=1e-4)


def test_regridding_obeys_each_kind():
    times = np.array([0, 0.4, 1.5, 2.1, 3])
    turned = Rotation.from_rotvec(np.outer(times, TURN.as_rotvec())).as_quat()
    turned *= [[1], [-1], [1], [-1], [1]]
    streams = {"q": turned, "heading": (350 + 8 * times) % 360, "gear": np.array([0, 4, 1, 3, 2])}
    kinds = {"quaternions": "q", "degrees": "heading", "choices": "gear"}
    roles = Roles(observations=tuple(streams), step_s=1, **kinds)
    state = assemble(Found("a", [Recording("0", "a", streams, times=times)], roles)).state
    for step, found in enumerate(state["q"]):
        assert Rotation.from_quat(found).approx_equal(TURN**step)
    assert state["heading"] % 360 == pytest.approx([350, 358, 6, 14])
    assert state["gear"].tolist() == [0, 4, 1, 2]


class Body(gymnasium.Env):
    """Its action turns it. It is its own exact model, but for the sign of each prediction."""

    action_space = gymnasium.spaces.Box(-1, 1, (3,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = Rotation.from_quat(self.np_random.normal(size=4))
        return self.turn.as_quat(canonical=True), {}

    def step(self, action):
        self.turn = Rotation.from_rotvec(action) * self.turn
        return self.turn.as_quat(canonical=True), 0, False, False, {}

    def predict(self, data):
        turns = [Rotation.from_quat(data["observations"][:, -1])]
        for action in future_actions(data).swapaxes(0, 1):
            turns.append(Rotation.from_rotvec(action) * turns[-1])
        return np.stack([-each.as_quat() for each in turns[1:]], axis=1)


def test_the_effect_of_an_action_on_a_rotation_has_no_sign():
    env = {"factory": f"{__name__}:Body", "episodes": 10, "steps": 20}
    outcome = perform_on(env | {"quaternions": "observations"}, "intervention", Body(), windows=10)
    assert along(outcome, "mine", "effect_nmse").max() < 1e-20
    assert along(outcome, "mine", "effect_slope") == pytest.approx(1)


def test_degrees_can_be_declared_and_are_never_taken_for_radians():
    joints = {"wrist": 20 * STATES[..., 0] + 170, "speed": STATES[..., 1]}
    with pytest.raises(InputError, match=r'in degrees, not radians.*degrees = \["wrist"\]'):
        Episodes(joints, ACTIONS, angles=["wrist"])
    joints["wrist"] = (joints["wrist"] + 180) % 360 - 180
    with pytest.raises(InputError, match="wrist comes round like an angle in degrees"):
        Episodes(joints, ACTIONS)
    data = Episodes(joints, ACTIONS, angles=["wrist"], degrees=["wrist"])
    assert score(data, method="linear") < 1e-6
    assert "Quantity wrist: an angle in degrees." in data.remarks()


def test_a_wheel_that_spins_is_in_radians_and_one_that_comes_round_must_be_declared():
    wheel = np.random.default_rng(0).uniform(-3, 3, (5, 1)) + 0.4 * np.arange(2000)
    assert Episodes({"wheel": wheel}, angles=["wheel"]).angles == ["wheel"]
    with pytest.raises(InputError, match=r'set angles = \["wheel"\]'):
        Episodes({"wheel": wheel % (2 * np.pi)})


def test_a_name_that_the_command_has_too_means_the_measurement():
    streams = {
        "action": ACTIONS[0, :9],
        "observation.state": STATES[0, :9],
        "effort": STATES[1, :9],
    }
    columns = {"action": ["wrist"], "observation.state": ["wrist", "hip"], "effort": ["hip", "x"]}

    def state_of(name):
        roles = Roles(observations="effort", state=name, actions="wrist")
        return assemble(Found("a", [Recording("0", "a", streams)], roles, columns))

    assert (state_of("wrist").state["wrist"] == STATES[0, :9, 0]).all()
    assert (state_of("wrist").actions == ACTIONS[0, :9]).all()
    streams["speed"] = streams.pop("observation.state")
    columns["speed"] = columns["observation.state"]
    with pytest.raises(InputError, match=r"'hip' may be effort\[0\], speed\[1\]"):
        state_of("hip")


def test_whole_numbers_in_a_table_are_refused_until_it_says_what_they_are():
    chosen = np.random.default_rng(0).integers(4, size=(20, 40))
    states = driven(PUSHES[chosen])
    with pytest.raises(
        InputError, match=r"'u' is always a whole number, from 0 to 3\. Set discrete"
    ):
        table(states, chosen)
    assert score(table(states, chosen, "discrete = false"), method="linear") > 0.1
    assert score(table(states, chosen, "discrete = true"), method="linear") < 1e-6
    uneven = np.arange(40) + np.arange(40) % 3 / 4
    assert set(table(states, chosen, 'choices = "u"', times=uneven).actions) == {0, 1, 2, 3}
    with pytest.raises(InputError, match="from 0 to 1"):
        table(states, chosen % 2, times=uneven)
    with pytest.raises(InputError, match=r"line 2: x is a choice, but is 0\.12"):
        table(states, chosen, "discrete = true", 'choices = "x"')


def test_a_motor_command_of_whole_numbers_is_not_taken_for_a_choice():
    command = np.random.default_rng(0).integers(-100, 100, size=(20, 40))
    with pytest.raises(InputError, match="from -100 to 99"):
        Episodes(driven(command / 100), command)
    assert score(Episodes(driven(command / 100), command, discrete=False), method="linear") < 1e-6


class Buttons(gymnasium.Env):
    """The oscillator under two choices and an amount. It shows the last choice, and a mission."""

    spaces = gymnasium.spaces
    action_space = spaces.Dict(pair=spaces.MultiDiscrete([4, 4]), push=spaces.Box(-1, 1, (1,)))
    observation_space = spaces.Dict(
        body=spaces.Box(-np.inf, np.inf, (2,), float),
        last=spaces.Discrete(4),
        mission=spaces.Text(9),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body = self.np_random.normal(size=2)
        return {"body": self.body, "last": 0, "mission": "swing"}, {}

    def step(self, action):
        push = PUSHES[action["pair"]].sum() + action["push"]
        self.body = oscillator.A @ self.body + push * oscillator.B
        return (
            {"body": self.body, "last": action["pair"][0], "mission": "swing"},
            0,
            False,
            False,
            {},
        )


def test_an_environment_s_spaces_say_which_columns_are_choices():
    env = {"factory": f"{__name__}:Buttons", "episodes": 10, "steps": 40}
    assert score(env, method="linear") < 1e-6


class Skipping(Exact):
    frame_skip = 3

    def predict(self, data):
        actions = future_actions(data).reshape(len(data["actions"]), -1, 1)
        return super().predict({"observations": data["observations"][:, -1:], "actions": actions})[
            :, 2::3
        ]


def test_a_model_that_skips_frames_gets_the_actions_between_them():
    data = Episodes(STATES, ACTIONS, step_s=0.1)
    outcome = perform_on(data, "open-loop", Skipping(), horizon=4, frame_skip=3)
    assert along(outcome, "mine", "nmse").max() == 0
    assert along(outcome, "linear", "nmse").max() < 1e-6
    assert all("in steps of 3" in each.population for each in outcome.results)
    with pytest.raises(ExperimentError, match="set frame_skip=3"):
        perform_on(data, "open-loop", Skipping())
    window = data.windows(3, frame_skip=3)[1]
    assert window["observations"] == pytest.approx(STATES[0, 1:8:3])
    assert window["actions"] == pytest.approx(ACTIONS[0, 1:7].reshape(2, 3))


@pytest.mark.parametrize(
    ("test", "metric"), [("intervention", "effect_nmse"), ("action-order", "order_effect_nmse")]
)
def test_trials_skip_frames_too(test, metric):
    env = {"factory": "tests.support.environments:Oscillator", "episodes": 10, "steps": 90}
    outcome = perform_on(env, test, Skipping(), frame_skip=3, windows=10)
    assert along(outcome, "mine", metric).max() < 1e-20
    assert along(outcome, "no-change", metric) == pytest.approx(1)


def test_the_point_mass_skips_frames_only_as_an_environment():
    with pytest.raises(InputError, match="env=worldlab/PointMass-v0"):
        worldlab.evaluate("open-loop", Skipping(), config={"frame_skip": 3})
