"""Each format of episodes, on files that its own library wrote."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import worldlab
from tests.core.episodes.write_samples import LENGTHS, episode
from tests.support.data import ask
from worldlab.core.episodes import stored
from worldlab.core.episodes.frames import Frames
from worldlab.core.episodes.readers.formats import read_episodes
from worldlab.db.files import datasets

SAMPLES = [
    *(f"lerobot-{version}-{kind}" for version in ("v2.1", "v3.0") for kind in ("video", "image")),
    *(f"minari-{form}-v0" for form in ("hdf5", "arrow", "parquet")),
    "stable-worldmodel.h5",
    "padded.npz",
]
AMOUNTS = "--set=discrete=false"  # the samples' actions happen to be whole numbers
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
FRAMES, STATE, ACTIONS = map(np.concatenate, zip(*map(episode, range(3)), strict=True))


@pytest.fixture(autouse=True)
def _samples(_own_folder):
    with tarfile.open(Path(__file__).with_name("samples.tar.gz")) as archive:
        archive.extractall(filter="data")
    padded = [
        np.stack([np.resize(each, (max(LENGTHS), *each.shape[1:])) for each in stream])
        for stream in zip(*map(episode, range(3)), strict=True)
    ]
    streams = dict(zip(("observations", "state", "actions"), padded, strict=True))
    np.savez_compressed("padded.npz", lengths=LENGTHS, **streams)


def need_a_reader_of(sample):
    if "hdf5" in sample or sample.endswith(".h5"):
        pytest.importorskip("h5py", reason="h5py is not installed")


def files(sample):
    return {f: f.read_bytes() for f in [Path(sample), *Path(sample).rglob("*")] if f.is_file()}


@pytest.mark.parametrize("sample", SAMPLES)
def test_what_was_written_comes_back_from_the_database(cli, database, sample):
    need_a_reader_of(sample)
    before = files(sample)
    said = cli("data", "add", sample, "--name", "sample", AMOUNTS)
    assert (
        "3 episodes, 22 steps" in said.out + said.err and "Took observations" in said.out + said.err
    )
    assert files(sample) == before
    Path(sample).rename("gone")
    with database.read() as connection:
        found = datasets.load(connection, "sample")
    assert found.lengths.tolist() == list(LENGTHS)
    assert (np.stack(list(found.state.values()), axis=1) == STATE).all()
    leading_somewhere = np.delete(np.arange(22), np.cumsum(LENGTHS) - 1)
    assert (found.actions[leading_somewhere] == ACTIONS[leading_somewhere]).all()
    (clips,) = found.cameras.values()
    frames, rows = Frames(clips), np.random.default_rng(0).permutation(22)
    read = np.concatenate([frames[row[None]] for row in rows]).astype(int)
    assert np.abs(read - FRAMES[rows]).max() <= (
        4 if "video" in sample or "minari" in sample else 0
    )


def test_set_says_which_stream_is_what():
    settings = ["observations=observation.state", "state=knee", "angles=knee", "actions=hip"]
    found = read_episodes(Path("lerobot-v3.0-video"), None, settings, False)
    assert (found.sensors, list(found.state), found.angles) == (
        ["observation.state"],
        ["knee"],
        ["knee"],
    )
    assert (found.actions[:, 0] == STATE[:, 0]).all() and found.step_s == 0.1


@pytest.mark.slow
def test_an_episode_without_its_video_is_left_out_and_counted(cli):
    next(Path("lerobot-v2.1-video").rglob("episode_000001.mp4")).unlink()
    said = cli("data", "add", "lerobot-v2.1-video", AMOUNTS)
    assert "2 episodes, 13 steps" in said.out + said.err and "video: 1 of 3" in said.out + said.err


@pytest.mark.parametrize(
    ("sample", "pattern"),
    [
        ("lerobot-v2.1-video", "**/episode_000001.mp4"),
        ("lerobot-v3.0-video", "videos/**/*.mp4"),
        ("lerobot-v3.0-video", "data/**/*.parquet"),
        ("lerobot-v3.0-video", "meta/info.json"),
        ("minari-hdf5-v0", "**/*.hdf5"),
        ("minari-arrow-v0", "**/1/part-*"),
        ("stable-worldmodel.h5", ""),
        ("padded.npz", ""),
    ],
)
@pytest.mark.parametrize("harm", ["pointer", "cut", "nearly whole"])
def test_a_pointer_or_a_cut_file_gets_one_sentence_and_stores_nothing(cli, sample, pattern, harm):
    need_a_reader_of(sample)
    file = next(Path(sample).glob(pattern)) if pattern else Path(sample)
    data = file.read_bytes()
    file.write_bytes({"pointer": POINTER, "cut": data[: len(data) // 2]}.get(harm, data[:-200]))
    (line,) = cli("data", "add", sample, status=2).err.splitlines()
    assert str(file) in line and ("git lfs pull" if harm == "pointer" else "cut short") in line
    assert not Path("worldlab.db").exists()


@pytest.mark.parametrize("harm", ["is missing", "has changed"])
@pytest.mark.slow
def test_large_files_stay_where_they_are_and_a_run_notices_their_loss(cli, monkeypatch, harm):
    monkeypatch.setattr(stored, "SMALL_FILES_BYTES", 0)
    cli("data", "add", "lerobot-v3.0-video", "--name", "large", AMOUNTS)
    cli("run", "probe", "--set", "dataset=large")
    cli("submit", "probe", "--set", "dataset=large", "--seeds", "1")
    video = next(Path("lerobot-v3.0-video").rglob("*.mp4"))
    if harm == "is missing":
        video.unlink()
    else:
        video.write_bytes(video.read_bytes()[::-1])
    cli("worker", "--until-empty", status=1)
    first, second = ask(None, "SELECT status, error FROM v_runs ORDER BY seed")
    assert (first[0], second[0]) == ("succeeded", "failed") and f"{video}, which {harm}" in second[
        1
    ]


def test_an_npz_and_the_same_arrays_are_one_dataset():
    arrays = {"observations": STATE.reshape(2, 11, 2), "actions": ACTIONS.reshape(2, 11, 1)}
    about = {"groups": ["a", "b"], "angles": ["angle"], "step_s": 0.5, "discrete": False}
    angle = arrays["observations"][..., 0]
    np.savez("mine.npz", **arrays, **about, **{"state/angle": angle})
    given = worldlab.Episodes(**arrays, **about, state={"angle": angle})
    assert read_episodes(Path("mine.npz"), None, [], False).fingerprint() == given.fingerprint()
