"""Episodes from arrays, tables and environments: the time grid, and what is refused."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import worldlab
from worldlab import Episodes, InputError
from worldlab.core.episodes.assembly.time_grid import TimeGrid
from worldlab.core.episodes.frames import Frames
from worldlab.core.episodes.readers.formats import read_episodes
from worldlab.db.files import datasets

DESCRIPTION = """name = "arm"
kind = "episodes"
time = "t"
step_s = 0.1
actions = ["u"]
discrete = false
trusted = ["q"]
angles = ["q"]
observations = { joints = ["q", "v"] }
state = { q = "q", v = "v" }
"""


def read(rows, keys='path = "arm.csv"\n', header="t,q,v,u"):
    Path("arm.csv").write_text("\n".join([header, *rows, ""]))
    Path("dataset.toml").write_text(keys + DESCRIPTION)
    return read_episodes(Path("dataset.toml"), None, [], False)


def test_uneven_times_are_put_on_the_grid():
    found = read(["0,3.1,0,1", "0.025,3.1,1,5", "0.175,-3.1,4,2", "0.2,-3.1,6,"])
    assert found.state["v"] == pytest.approx([0, 2.5, 6])
    assert np.cos(found.state["q"][1]) == pytest.approx(-1)  # the short way round, and not by 0
    assert found.actions[:2, 0] == pytest.approx([0.25 * 1 + 0.75 * 5, 0.75 * 5 + 0.25 * 2])


def test_a_gap_in_time_ends_an_episode_whose_parts_share_a_split():
    found = read([f"{t},0,{t},0" for t in (0, 0.1, 0.2, 5, 5.1)])
    assert (found.lengths.tolist(), found.ids) == ([3, 2], ["arm", "arm"])
    assert found.still == ["q"] and "never move: 1 quantity (q)" in str(found.report)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_file_for_each_episode_and_one_with_an_episode_column_are_the_same(suffix):
    table = pd.DataFrame(np.random.default_rng(0).integers(9, size=(12, 3)), columns=[*"qvu"])
    table = table.assign(t=np.arange(12) % 4 / 10, run=np.repeat(["2", "10", "007"], 4))
    write = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[suffix]
    getattr(table, write)(f"all.{suffix}", index=False)
    for run, own in table.groupby("run"):
        own.drop(columns="run").to_csv(f"run-{run}.csv", index=False)
    one = read([], f'path = "all.{suffix}"\nepisode = "run"\n')
    assert one.ids == ["2", "007", "10"]
    assert one.fingerprint() == read([], 'path = "run-{episode}.csv"\n').fingerprint()


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["0,0,0,0", "0.2,0,0,0", "0.1,0,0,0"], r"arm.csv, line 4: time runs backwards"),
        (["0,0,0,0", "0.1,NaN,0,0", "0.2,0,0,0"], r"arm.csv, line 3.*'q'"),
        (["0,0,0,0", "0.1,0,0,", "0.2,0,0,0"], r"arm.csv, line 3: 'u' is NaN or empty"),
        (["0,0,0,0", "0.1,0,0"], r"arm.csv, line 3"),
        (["0,0,0,0", "100,0,0,0", "200,0,0,0"], "the unit of the timestamps"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(rows, words):
    with pytest.raises(InputError, match=words):
        read(rows)


GOOD = np.random.default_rng(0).normal(size=(4, 10, 2))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"actions": GOOD[:, :8]}, "Episode 0: 'actions' has 8 steps, but 'observations' has 10"),
        ({"actions": GOOD[:3]}, "'actions' has 3 episodes, but 'observations' has 4"),
        ({"state": {"q": np.where(GOOD[2, 5, 1] == GOOD, np.nan, GOOD)}}, "Episode 2, step 5"),
        ({"groups": ["a"]}, "'groups' has 1 episode"),
        ({"angles": ["q"]}, "Under angles: .*'q'"),
        ({"visible": GOOD[..., 0]}, "visible must be 0 or 1"),
        ({"observations": np.zeros((4, 10, 8, 8, 3))}, "frames must be uint8"),
        ({"observations": np.zeros((4, 10, 3, 32, 32), np.uint8)}, "put the channels last"),
        ({"observations": GOOD[0, 0]}, r"an array \(episode, step, ...\)"),
        ({"observations": []}, "has no episodes"),
        ({"step_s": 0}, "step_s"),
    ],
)
def test_streams_that_do_not_fit_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        Episodes(**{"observations": GOOD} | given)


def test_episodes_may_differ_in_length_and_later_edits_do_not_reach_them():
    observations = [GOOD[0, :5].copy(), GOOD[1].copy()]
    found = Episodes(observations, [np.arange(4), np.arange(10)])
    observations[0][:] = 0
    assert (
        found.lengths.tolist() == [5, 10]
        and (found.vectors["observations"][:5] == GOOD[0, :5]).all()
    )
    assert found.actions.tolist() == [0, 1, 2, 3, 0, *range(10)]
    assert list(found.state) == ["observations[0]", "observations[1]"]


@pytest.mark.both_databases
def test_collected_episodes_follow_the_environment_and_its_policy(cli, database):
    Path("mine.py").write_text(
        "def damp(seen):\n    return -0.25 * seen[2:]\n\n"
        "def state(env):\n    return dict(zip(['angle', 'speed'], env.unwrapped.state))\n"
    )
    collect = "data collect Pendulum-v1 --episodes 2 --steps 3 --policy mine:damp --pixels"
    cli(*collect.split(), "--set", "state=mine:state", "--set", "angles=angle", "--set", "size=20")
    with database.read() as connection:
        found = datasets.load(connection, "Pendulum-v1-pixels")
    assert (found.lengths.tolist(), found.step_s, found.synthetic) == ([4, 4], 0.05, True)
    assert found.actions[:3, 0] == pytest.approx(-0.25 * found.state["speed"][:3])
    env = gymnasium.make("Pendulum-v1").unwrapped
    env.state = np.array([found.state["angle"][0], found.state["speed"][0]])
    assert env.step(found.actions[0])[0][2] == pytest.approx(found.state["speed"][1])
    frames = Frames(*found.cameras.values())[np.array([0, 4])]
    assert frames.shape == (2, 20, 20, 3) and (frames[0] != frames[1]).any()


@pytest.mark.parametrize(
    ("env", "words"), [("Pendulm-v1", "Did you mean"), ("absent:make", "absent")]
)
def test_an_unknown_environment_gets_a_sentence(cli, env, words):
    (line,) = cli("data", "collect", env, status=2).err.splitlines()
    assert words in line and not Path("worldlab.db").exists()


def test_one_dropped_row_does_not_delay_the_other_discrete_actions():
    times = np.delete(np.arange(300), 250) / 30
    held = TimeGrid(times, 0.0333333).held()
    assert held[:250].tolist() == list(range(250)) and held[251:].tolist() == list(range(250, 299))


@pytest.mark.parametrize("name", ["future", "step"])
def test_a_sensor_cannot_take_the_name_of_a_channel_of_ours(name):
    episodes = worldlab.Episodes({name: np.random.default_rng(0).normal(size=(2, 5, 1))}, name="d")
    assert list(episodes.vectors) == [f"observed_{name}"]
