"""A dataset's own splits: how they are given, drawn, stored and handed to a training loop."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

import worldlab
from tests.support import oscillator
from tests.support.data import ask, write_dataset
from worldlab import InputError
from worldlab.core.episodes.splitting import Splitting

STATES, ACTIONS = oscillator.arrays(12, 8)
GROUPS = np.repeat(list("abcdef"), 2)
MEMBERS = "SELECT split, unit FROM v_splits WHERE latest ORDER BY split, unit"


def episodes(splits, groups=GROUPS, states=STATES, actions=ACTIONS):
    return worldlab.Episodes(states, actions, groups=groups, name="mine", splits=splits)


def stored(db=None):
    found = {}
    for split, unit in ask(db, MEMBERS):
        found.setdefault(split, []).append(unit)
    return found


@pytest.mark.parametrize(
    "test",
    [[10, 11], range(10, 12), np.array([11, 10]), "f", {"f"}, ["0010", 11], "001?"],
    ids=repr,
)
def test_a_member_is_a_position_or_a_name_and_train_is_the_rest(test):
    assert episodes({"dev": "a", "test": test}).splits.members == {
        "dev": ["0000", "0001"],
        "test": ["0010", "0011"],
        "train": [f"000{index}" for index in range(2, 10)],
    }


@pytest.mark.parametrize(
    ("splits", "said"),
    [
        ({"test": ["g"]}, "In the split test: Unknown episode or group 'g'"),
        ({"test": [12]}, "position 12, but the positions go from 0 to 11"),
        ({"dev": "a", "test": ["a", "b"]}, "dev and test overlap: both hold the episode '0000'"),
        ({"test": [0]}, "cut through a group: '0000' is in test and '0001' in train"),
        ({"dev": [], "test": "a"}, "The split dev is empty"),
        ({"dev": "a"}, "The split test is empty"),
        ({"test": "*"}, "The split train is empty"),
        ({"val": "a", "test": "b"}, "train, dev, test or test-NAME, but got 'val'"),
        ({"test": GROUPS == "a"}, "'splits.test' cannot take true"),
        (["a"], "Expected splits as a dict"),
    ],
)
def test_a_split_that_does_not_fit_gets_one_sentence(splits, said):
    with pytest.raises(InputError, match=said):
        episodes(splits)


def test_numbers_that_could_be_groups_are_not_taken_for_positions():
    numbered = np.arange(12) // 2
    with pytest.raises(InputError, match='4 could be a position or a name; write "4"'):
        episodes({"test": [4, 5]}, numbered)
    assert episodes({"test": ["4", "5"]}, numbered).splits.sizes == {"test": 4, "train": 8}
    assert episodes({"test": [10, 11]}, numbered).splits.sizes == {"test": 2, "train": 10}


@pytest.mark.parametrize("observe", [np.array, oscillator.drawn], ids=["vectors", "frames"])
def test_episodes_with_the_same_content_are_never_on_both_sides(observe):
    twice = np.arange(12) % 6
    seen, actions = observe(STATES[twice]), 0 * ACTIONS
    with pytest.raises(InputError, match="same content, but '0000' is in test and '0006' in train"):
        episodes({"test": [0]}, None, seen, actions)
    for seed in range(5):
        splitting = Splitting(episodes(None, None, seen, actions), None, 1)
        sides = [
            set(twice[each]) for each in splitting.splits(np.random.default_rng(seed)).values()
        ]
        assert sorted(map(len, sides)) == [1, 1, 4]


@pytest.mark.slow
def test_a_dataset_file_takes_globs_and_a_bad_one_stores_nothing(cli):
    for index, group in enumerate(GROUPS):
        Path(group).mkdir(exist_ok=True)
        np.savetxt(f"{group}/{index}.csv", STATES[index], delimiter=",", header="x,v", comments="")
    text = 'name = "arm"\nkind = "episodes"\npath = "{group}/{episode}.csv"\n'
    text += 'observations = ["x", "v"]\n[splits]\ndev = "a"\n'
    Path("dataset.toml").write_text(text + 'test = ["e/*", "g"]')
    assert (
        "dataset.toml: In the split test: Unknown"
        in cli("data", "add", "dataset.toml", status=2).err
    )
    assert not Path("worldlab.db").exists()
    Path("dataset.toml").write_text(text + 'test = ["e/*"]\ntest-heavy = "[f-z]"')
    assert "owner: train 6, dev 2, test 2, test-heavy 2." in cli("data", "add", ".").err
    assert stored()["test"] == ["e/8", "e/9"]


@pytest.mark.slow
def test_an_npz_has_its_splits_as_arrays(cli):
    np.savez("a.npz", observations=STATES, groups=GROUPS, **{"splits/test": ["f"]})
    cli("data", "add", "a.npz")
    assert stored()["test"] == ["0010", "0011"]
    cli("data", "add", "a.npz", "--set", "splits.test=[0, 1]")
    assert stored()["test"] == ["0000", "0001"]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"train": "0:3"}, {}),
        ({"train": "0:2", "test": "2:3"}, {"test": ["0002"], "train": ["0000", "0001"]}),
        ({"train": "1:3", "val": "0:1"}, {"test": ["0000"], "train": ["0001", "0002"]}),
        ({"train": "0:3", "test": "50:60"}, {}),
    ],
)
@pytest.mark.slow
def test_lerobots_own_splits_are_taken_where_they_are_real(cli, own, expected):
    with tarfile.open(Path(__file__).with_name("samples.tar.gz")) as archive:
        archive.extractall(filter="data")
    info = Path("lerobot-v3.0-video/meta/info.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | {"splits": own}))
    said = cli("data", "add", info.parents[1], "--set=discrete=false").err
    assert ("Split by LeRobot's files" in said) == bool(expected)
    assert stored() == expected


@pytest.mark.slow
def test_sensor_recordings_are_split_by_entity(cli, tmp_path):
    file = write_dataset(tmp_path)
    cli("data", "add", file)
    assert "train 12, dev 4, test 4" in cli("data", "split", "things").err
    assert sorted(int(each) % 4 for each in stored()["test"]) == [0, 1, 2, 3]
    file.write_text(file.read_text() + '[splits]\ntest = "k0"')
    cli("data", "add", file)
    assert stored()["test"] == ["000", "004", "008", "012", "016"]
    cli("data", "add", file, "--set", "splits.test=00*")
    assert len(stored()["test"]) == 10


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_split_is_drawn_once_by_group_and_outlasts_adding_again_and_merging(cli, db):
    worldlab.add_data(episodes(None))
    with pytest.raises(InputError, match=r"no splits.*worldlab data split mine"):
        worldlab.open().episodes("mine", split="train")
    assert "worldlab data split: train 8, dev 2, test 2" in cli("data", "split", "mine").err
    drawn = stored(db)
    assert len({GROUPS[int(each)] for each in drawn["test"]}) == 1
    assert "keeps its splits" in cli("data", "split", "mine", "--seed=1").err
    worldlab.add_data(episodes(None))
    cli("db", "backup", "copy.db")
    assert stored(db) == stored("copy.db") == drawn
    assert list(worldlab.open().episodes("mine", split="test").ids) == drawn["test"]
    assert len(ask(db, "SELECT 1 FROM blobs")) == 1


def test_a_loader_gets_every_window_of_a_split_and_no_other():
    worldlab.add_data(episodes({"dev": "a", "test": "f"}))
    windows = worldlab.open().episodes("mine", split="train").windows(5)
    (batch,) = torch.utils.data.DataLoader(windows, batch_size=64)
    expected = np.lib.stride_tricks.sliding_window_view(STATES[2:10], 5, axis=1).swapaxes(2, 3)
    assert batch["observations"].dtype == torch.float32
    assert np.allclose(batch["observations"], expected.reshape(32, 5, 2))
    assert np.allclose(batch["actions"][5], ACTIONS[3, 1:5]) and batch["visible"].all()
    assert np.array_equal(windows[[3, 7]]["state"], batch["state"][[3, 7]])
    with pytest.raises(InputError, match="windows of 1 to 8 steps"):
        episodes(None).windows(9)


@pytest.mark.slow
def test_windows_of_stored_frames_can_be_sent_to_a_loaders_processes():
    worldlab.add_data(episodes({"test": "f"}, states=oscillator.drawn(STATES)))
    windows = worldlab.open().episodes("mine", split="test").windows(8)
    first = windows[1]["observations"]
    assert np.array_equal(first, oscillator.drawn(STATES[11]))
    assert np.array_equal(pickle.loads(pickle.dumps(windows))[1]["observations"], first)
