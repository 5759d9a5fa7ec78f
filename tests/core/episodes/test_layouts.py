"""Each layout gives back the episodes that were written in it, or says why it cannot."""

import io
import re
import shutil
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest

from tests.support import layouts
from tests.support.layouts import LAYOUTS, WITHOUT_FRAMES, encoded
from worldlab.core.basics.errors import InputError
from worldlab.core.episodes import kinds, stored
from worldlab.core.episodes.frames import Frames
from worldlab.core.episodes.inflating import ZipMember
from worldlab.core.episodes.readers import formats, selection

LENGTHS = [6, 9, 7, 12]
ROWS = sum(LENGTHS)
_rng = np.random.default_rng(0)
SEEN = [_rng.normal(size=(n, 3)).astype(np.float32) for n in LENGTHS]
ACTIONS = [_rng.normal(size=(n - 1, 2)).astype(np.float32) for n in LENGTHS]
GREYS = np.arange(ROWS, dtype=np.uint8) * 7
FRAMES = np.split(np.tile(GREYS[:, None, None, None], (1, 16, 16, 3)), np.cumsum(LENGTHS)[:-1])
LAST = np.isin(np.arange(ROWS), np.cumsum(LENGTHS) - 1)
FLAT = {"observations": np.concatenate(SEEN), "actions": _rng.normal(size=(ROWS, 2))}


def write(layout, frames=None, actions=ACTIONS, **options):
    return layouts.write(layout, Path(), SEEN, actions, frames, **options)


def read(path, *settings):
    return formats.read_episodes(Path(path), None, settings, False)


def roles(path, *settings):
    return formats._found(Path(path), settings).roles


def saved(**arrays):
    np.savez("rows.npz", **arrays)
    return "rows.npz"


def notes(episodes):
    return " ".join(episodes.report["notes"])


def state(episodes):
    return np.column_stack(list(episodes.state.values()))


def greys(episodes):
    """Each frame's shade, read in no order."""
    (frames,) = map(Frames, episodes.cameras.values())
    rows = np.random.default_rng(0).permutation(episodes.lengths.sum())
    return np.array([frames[row[None]].mean() for row in rows])[np.argsort(rows)]


def check_numbers(episodes):
    assert episodes.lengths.tolist() == LENGTHS
    assert np.allclose(state(episodes), np.concatenate(SEEN), atol=1e-7)
    assert np.allclose(episodes.actions[~LAST], np.concatenate(ACTIONS), atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_back_the_same_episodes(layout):
    check_numbers(read(write(layout)))


@pytest.mark.parametrize("layout", [each for each in LAYOUTS if each not in WITHOUT_FRAMES])
@pytest.mark.parametrize("in_place", [False, True])
def test_each_layout_gives_back_the_same_frames_once_stored(layout, in_place, monkeypatch):
    monkeypatch.setattr(stored, "SMALL_FILES_BYTES", 0 if in_place else 1 << 20)
    path = layouts.write(layout, "source", SEEN, ACTIONS, FRAMES)
    settings = {"ogbench": ["state=qpos"], "minari": ["observations=observations/top"]}
    settings["minari"].append("state=observations/joints")
    content = read(path, *settings.get(layout.partition("-")[0], ())).to_bytes()
    if not in_place:
        shutil.rmtree("source")
    episodes = kinds.from_bytes("stored", content)
    episodes.check_files()
    check_numbers(episodes)
    assert episodes.stays_in_place == in_place
    assert np.abs(greys(episodes) - GREYS).max() <= (layout == "lance")


@pytest.mark.parametrize(
    ("layout", "held_out"),
    [("ogbench", ["val/0000", "val/0001"]), ("robomimic", ["demo_2", "demo_3"])],
)
def test_a_layouts_own_validation_episodes_are_the_test(layout, held_out):
    episodes = read(path := write(layout, held_out=2))
    check_numbers(episodes)
    assert episodes.splits.members["test"] == held_out and episodes.splits.sizes["train"] == 2
    assert read(path, "splits.test=[0]").splits.sizes == {"test": 1, "train": 3}


def test_a_dreamer_runs_evaluation_episodes_are_the_test():
    files = sorted(write("dreamer-torch").iterdir())
    assert read(files[1]).lengths.tolist() == [9]
    Path("eval_eps").mkdir()
    files[3].rename(f"eval_eps/{files[3].name}")
    check_numbers(episodes := read("."))
    assert episodes.splits.members["test"] == [f"eval/{files[3].stem}"]


def test_dreamers_chunks_are_joined_within_each_worker_and_never_across_a_lost_one(monkeypatch):
    folder = write("dreamer-v3", FRAMES, chunk=4, workers=2)
    assert read(folder).lengths.tolist() == [6, 7, 9, 12]
    monkeypatch.setattr(stored, "SMALL_FILES_BYTES", 0)
    before = read(folder)
    shutil.copy(lost := next(folder.glob("*F003001-*")), folder / "later")
    before.check_files()
    lost.unlink()
    with pytest.raises(InputError, match=f"has lost {lost.name}"):
        before.check_files()
    assert read(folder).lengths.tolist() == [6, 7, 9, 3, 5]


def test_libero_s_simulator_states_line_up_with_its_actions():
    episodes = read(write("libero"), "state=states")
    assert (state(episodes) == episodes.vectors["object"]).all()
    assert (episodes.actions[:4] == ACTIONS[0][:4]).all()


def test_a_folder_of_other_npz_files_is_not_taken_for_dreamers():
    with pytest.raises(InputError, match="give the file and not its folder"):
        read(write("ogbench").parent)


@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": LAST.astype(np.float32)[:, None]},
        {"dones": LAST, "rewards": np.zeros(ROWS)},
        {"terminals": LAST, "rewards": np.zeros(ROWS)},
        {"terminated": LAST & (np.arange(ROWS) < 9), "truncated": LAST & (np.arange(ROWS) > 9)},
        {"episode_starts": np.roll(LAST, 1)},
        {"episode_index": np.repeat([5, 2, 9, 0], LENGTHS)},
        # After a reset, what is given as the next observation is the next episode's first.
        {"terminals": LAST, "next_observations": np.roll(FLAT["observations"], -1, axis=0)},
    ],
    ids="+".join,
)
def test_flat_rows_are_cut_where_their_episodes_end(marks):
    assert read(saved(**FLAT, **marks)).lengths.tolist() == LENGTHS


def test_flat_rows_may_have_the_arrays_that_episodes_have():
    more = {"state/height": FLAT["actions"][:, 0], "visible": ~LAST, "splits/test": ["b"]}
    groups = np.repeat(list("aabc"), LENGTHS)
    episodes = read(saved(**FLAT, **more, terminals=LAST, groups=groups, name="mine", step_s=0.5))
    assert (episodes.sensors, list(episodes.state)) == (["observations"], ["state/height"])
    assert (episodes.name, episodes.step_s, episodes.groups) == ("mine", 0.5, list("aabc"))
    assert episodes.splits.members["test"] == ["0002"] and (episodes.visible == ~LAST).all()


def test_episode_steps_is_refused_where_it_would_do_nothing():
    with pytest.raises(InputError, match="episode_steps is for flat rows"):
        read(write("stable-worldmodel"), "episode_steps=4")


def test_an_end_that_only_the_next_observation_shows_is_an_end():
    rows = dict(np.load(write("d4rl-npz")))
    del rows["timeouts"]
    check_numbers(read(saved(**rows)))
    assert read("rows.npz", "state=infos/qpos").lengths.tolist() == [n - 1 for n in LENGTHS]
    frames = np.concatenate(FRAMES)
    pixels = {"observations": frames[~LAST], "next_observations": frames[~np.roll(LAST, 1)]}
    assert read(saved(**rows | pixels)).lengths.tolist() == [n - 1 for n in LENGTHS]


@pytest.mark.parametrize(
    ("arrays", "lengths"),
    [
        ({}, [10, 10, 10, 4]),
        ({"observations": np.concatenate(FRAMES)}, [10, 10, 10, 4]),
        ({"pose": np.zeros((ROWS, 4, 4)), "groups": np.zeros(ROWS)}, [10, 10, 10, 4]),
        ({"terminals": np.zeros(ROWS)}, [10, 10, 10, 4]),
        (
            {"terminals": np.isin(range(ROWS), [2, 17]), "rewards": np.zeros(ROWS)},
            [3, 10, 5, 10, 6],
        ),
    ],
)
def test_rows_whose_ends_are_in_doubt_are_refused_until_told(arrays, lengths):
    with pytest.raises(InputError, match=r"rows\.npz.* --set episode_steps=N"):
        read(saved(**FLAT | arrays))
    assert read("rows.npz", "episode_steps=10").lengths.tolist() == lengths


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"terminals": LAST[1:]}, "'observations' has 34 rows, but 'terminals' has 33"),
        ({"terminals": LAST * 0.5}, "row 5: terminals must be 0 or 1, but is 0.5"),
        ({"terminals": np.ones(ROWS)}, "no episode of two steps or more"),
        ({"episode_index": np.arange(ROWS) % 2}, "rows of an episode are not together"),
        # The steps of several environments side by side, as (step, environment, ...).
        (
            {key: np.stack([each] * 5, axis=1) for key, each in (FLAT | {"dones": LAST}).items()},
            "dones says that it ends at step 0, but it goes on",
        ),
    ],
)
def test_rows_that_do_not_fit_are_refused(arrays, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(**FLAT | arrays))


def test_a_lance_table_is_read_as_it_was_when_added(monkeypatch):
    monkeypatch.setattr(stored, "SMALL_FILES_BYTES", 0)
    episodes = read(path := write("lance", FRAMES, max_rows_per_file=10))
    pytest.importorskip("lance").dataset(path).delete("episode_idx = 1 AND step_idx = 3")
    episodes.check_files()
    assert np.abs(greys(episodes) - GREYS).max() <= 1
    assert read(".").lengths.tolist() == [6, 3, 5, 7, 12]


def test_it_says_where_episodes_end():
    said = "An episode ends where terminals or timeouts says, and where a row does not start from"
    assert said in notes(read(write("d4rl-npz")))


def test_step_s_is_never_taken_for_a_way_to_skip_rows():
    with pytest.raises(InputError, match=r"steps are 0\.05 s apart.* frame_skip"):
        read(write("robomimic"), "step_s=0.25")
    for layout in ("ogbench", "tables"):
        assert "one step of 0.25 s, and none is skipped" in notes(
            read(write(layout), "step_s=0.25")
        )


def test_only_the_streams_that_have_a_role_are_read(monkeypatch):
    monkeypatch.setattr(selection, "MAX_IN_MEMORY_BYTES", ROWS * 3 * 4)
    folder = write("dreamer-v3")
    assert "dyn/deter" in notes(read(folder))
    with pytest.raises(InputError, match="'dyn/deter' is over the limit"):
        read(folder, "state=dyn/deter")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_going_back_in_a_large_npz_does_not_start_again(compression):
    class Counted(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(data := super().read(size))
            return data

    content = np.random.default_rng(0).bytes(6 << 20) + bytes(1 << 20)
    with zipfile.ZipFile(file := Counted(), "w", compression, compresslevel=1) as archive:
        archive.writestr("frames", content)
    info = archive.getinfo("frames")
    assert ZipMember(file, info).read(len(content) - 9, 9) == content[-9:]
    member = ZipMember(file, info)
    for start in [*np.random.default_rng(0).integers(len(content) - 300_000, size=20), 0, 1 << 18]:
        file.count = 0
        assert member.read(start, 300_000) == content[start : start + 300_000]
        assert file.count < 1 << 20


@pytest.mark.parametrize("form", ["minari-hdf5", "minari-arrow"])
def test_minaris_spaces_say_which_columns_are_choices_and_which_cannot_be_sensors(form):
    def observed(seen):
        depth = np.full((len(seen), 4, 4, 1), 1000, np.uint16)
        words = np.array(["go to the door"] * len(seen))
        return {
            "at": seen,
            "facing": (seen[:, 0] > 0).astype(int),
            "depth": depth,
            "mission": words,
        }

    def acted(actions):
        return {"push": actions, "gear": (actions > 0).astype(int), "horn": np.int8(actions > 1)}

    said = roles(path := write(form, observed=observed, acted=acted))
    assert said.choices == ("observations/facing", "actions/gear", "actions/horn")
    assert (said.discrete, list(said.observations)) == (False, ["at", "facing"])
    skipped = "observations/depth (pictures of uint16), observations/mission (no numbers)"
    assert f"Skipped: {skipped}." in notes(read(path))
    assert roles(path, "actions=actions/push").choices == ("observations/facing",)
    shutil.rmtree(path)
    assert roles(write(form, actions=[(each > 0).astype(int) for each in ACTIONS])).discrete


def test_robomimic_says_which_streams_are_quaternions_and_its_depth_is_skipped():
    def observed(seen):
        turned = np.column_stack([seen, np.ones(len(seen))])
        turned /= np.linalg.norm(turned, axis=1, keepdims=True)
        depth = np.ones((len(seen), 8, 8, 1), np.float32)
        return {"eef_quat": turned, "object": turned[:, ::-1], "agentview_depth": depth}

    said = roles(path := write("robomimic", observed=observed))
    assert (said.quaternions, said.discrete, said.step_s) == (("eef_quat",), False, 0.05)
    assert roles(path, "quaternions=object[0:4]").quaternions == ("eef_quat", "object[0:4]")
    assert "agentview_depth (pictures of float32)" in notes(read(path, "quaternions=object"))


def test_dreamers_whole_numbered_actions_are_choices_unless_they_are_one_hot():
    choices = [np.arange(len(each), dtype=np.int32) % 30 + 20 for each in ACTIONS]
    assert roles(write("dreamer-v3", actions=choices)).discrete
    one_hot = [np.eye(50, dtype=np.float32)[each] for each in choices]
    assert (read(write("dreamer-v2", actions=one_hot)).actions[:5] == one_hot[0]).all()


def test_the_picture_of_the_goal_is_a_sensor_only_when_asked_for():
    episodes = read(path := write("stable-worldmodel", FRAMES))
    assert episodes.sensors == ["pixels"] and re.search("Other streams:.*goal", notes(episodes))
    assert read(path, "observations=goal").sensors == ["goal"]


def test_lerobots_names_may_be_a_dict_of_places():
    path = write("lerobot", names={"observation.state": {"z": 2, "x": 0, "y": 1}})
    assert list(read(path).state) == ["x", "y", "z"]


DEPTH = np.full((16, 16), 1000, np.uint16)
IMAGE = {"dtype": "image", "shape": [16, 16, 1]}


def write_video(root, key, frames, codec, pixels, given="rgb24", **options):
    """As LeRobot's `encode_video_frames` does."""
    (folder := root / f"videos/{key}/chunk-000").mkdir(parents=True)
    with av.open(str(folder / "file-000.mp4"), "w") as file:
        options["x265-params"] = "log-level=none:pools=none"
        stream = file.add_stream(codec, layouts.FPS, options=options)
        stream.pix_fmt, (stream.height, stream.width) = pixels, frames[0].shape[:2]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=given)))
        file.mux(stream.encode())


@pytest.mark.parametrize(
    ("feature", "cells", "cause"),
    [
        (IMAGE, [{"bytes": encoded(DEPTH)}] * ROWS, "pictures of more than 8 bits"),
        (IMAGE, [{"bytes": encoded(DEPTH, "TIFF")}] * ROWS, "files that are not PNG or JPEG"),
        (IMAGE, [{"bytes": None, "path": "a.png"}] * ROWS, "no pictures, or only their paths"),
        ({"dtype": "video"}, None, "pictures of more than 8 bits"),
        (
            {"dtype": "int64", "shape": [1]},
            [[0] * (i % 3) for i in range(ROWS)],
            "lists of unequal",
        ),
    ],
)
def test_a_stream_that_cannot_be_read_is_skipped_by_name_unless_asked_for(feature, cells, cause):
    path = write("lerobot", FRAMES, more={"odd": (feature, cells)})
    if cells is None:
        write_video(path, "odd", [np.tile(DEPTH, (4, 4))] * ROWS, "libx265", "gray12le", "gray16le")
    episodes = read(path)
    assert episodes.sensors == ["observation.images.top"]
    assert f"Skipped: odd ({cause}" in notes(episodes)
    with pytest.raises(InputError, match=f"'odd' cannot be used, since it holds {cause}"):
        read(path, "observations=odd")


def test_a_list_that_changes_its_length_only_late_in_a_file_is_skipped_too():
    seen, lists = np.linspace(0, 1, 600).reshape(300, 2), [[0]] * 256 + [[0, 0]] * 44
    more = {"contacts": ({"dtype": "int64", "shape": [1]}, lists)}
    path = layouts.write("lerobot", Path(), [seen], [seen], more=more)
    assert "Skipped: contacts (lists of unequal length)." in notes(read(path))


@pytest.mark.parametrize("between_key_frames", ["2", "10"])
def test_every_frame_of_lerobots_hevc_is_read_in_any_order(between_key_frames):
    path = write("lerobot", more={"top": ({"dtype": "video"}, None)})
    frames = np.tile(np.concatenate(FRAMES), (1, 4, 4, 1))
    write_video(path, "top", frames, "hevc", "yuv420p", g=between_key_frames, crf="10")
    assert np.abs(greys(read(path)) - GREYS).max() < 3.5
