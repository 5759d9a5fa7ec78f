"""Media and artifacts, read back with libraries other than those that wrote them."""

import io
import json
import threading
import wave
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest
import torch

import worldlab
from tests.support.data import ask
from tests.support.tracking import script
from worldlab import InputError
from worldlab.db.files import blobs
from worldlab.runners.tracking.media import encoders

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)


def stored(database, name):
    query = f"SELECT sha256 FROM v_media WHERE name = '{name}' ORDER BY step, position"
    with database.read() as connection:
        hashes = connection.exec_driver_sql(query).scalars().all()
        return [io.BytesIO(blobs.get(connection, each)) for each in hashes]


def test_an_image_is_the_same_from_every_source(database):
    PIL.Image.fromarray(PIXELS).save("a.bmp")
    tensor = torch.tensor(PIXELS / 255).permute(2, 0, 1).requires_grad_()
    sources = [PIXELS, PIXELS / 255, tensor, PIL.Image.fromarray(PIXELS), "a.bmp"]
    images = [*map(worldlab.Image, sources), worldlab.Image(tensor * 2 - 1, value_range=(-1, 1))]
    with worldlab.track("s") as run:
        run.log({"a": images, "loss": 1}, 3)
    found = [np.asarray(PIL.Image.open(each).convert("RGB")) for each in stored(database, "a")]
    assert len(found) == 6 and all(np.array_equal(each, PIXELS) for each in found)


def shown(media):
    return np.asarray(PIL.Image.open(io.BytesIO(media.encode().content)))


RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    ("data", "caption"),
    [
        (RAMP / 255, "a"),
        (RAMP.astype(np.float16), "a (black 0, white 255)"),
        (torch.tensor(RAMP / 127.5 - 1), "a (black -1, white 1)"),
        (RAMP / 51 - 2, "a (black -2, white 3)"),
        (RAMP / 51, "a (black 0, white 5)"),
        (RAMP.astype(np.uint16) * 20, "a (black 0, white 5100)"),
        (PIL.Image.fromarray(RAMP.astype(np.float32) / 255), "a"),
        (PIL.Image.fromarray(RAMP.astype(np.uint16) * 20), "a (black 0, white 5100)"),
    ],
)
def test_pixels_of_any_scale_keep_every_shade_and_an_unusual_scale_is_stated(data, caption):
    image = worldlab.Image(data, "a")
    assert np.array_equal(shown(image), RAMP) and image.caption == caption


def test_a_scale_is_not_misled_by_strays_nor_by_a_picture_that_fills_only_part_of_it():
    strays = RAMP / 255
    strays[0, :3], strays[-1, -1] = [-0.4, np.nan, np.inf], 1.05
    assert np.array_equal(shown(worldlab.Image(strays))[1:], RAMP[1:])
    assert shown(worldlab.Image([[-0.4, 0.6]])).tolist() == [[76, 204]]
    assert shown(worldlab.Image([[40.0, 90.0]])).tolist() == [[40, 90]]
    assert shown(worldlab.Image([[np.nan]])).tolist() == [[0]]
    assert shown(worldlab.Image([[7.0]])).tolist() == [[255]]
    PIL.Image.fromarray(RAMP.astype(np.uint16) * 20).save("depth.tiff")
    assert np.array_equal(shown(worldlab.Image("depth.tiff")), RAMP)


@pytest.mark.parametrize(("black", "white"), [(0, 255), (-1, 1)])
def test_a_video_has_one_scale_for_all_its_frames(black, white):
    frames = np.linspace(black, white, 5)[:, None, None] * np.ones((5, 16, 16))
    with av.open(io.BytesIO(worldlab.Video(frames).encode().content)) as file:
        levels = [frame.to_ndarray(format="rgb24").mean() for frame in file.decode(video=0)]
    assert levels == pytest.approx(np.linspace(0, 255, 5), abs=3)


@pytest.mark.slow
def test_a_figure_is_an_image(database):
    figure = pytest.importorskip("matplotlib.figure").Figure(facecolor="red")
    figure.add_subplot()
    with worldlab.track("s") as run:
        run.log({"plot": figure})
    assert PIL.Image.open(stored(database, "plot")[0]).getpixel((0, 0))[:3] == (255, 0, 0)


def test_video_sound_and_histograms_keep_their_content(db, database):
    frames = np.linspace(0, 1, 5)[:, None, None] * np.ones((5, 15, 17))
    tone = np.sin(np.arange(800) / 5) / 2
    with worldlab.track("s") as run:
        video, counted = worldlab.Video(frames, fps=5), [0, 1, 1, 4, np.nan]
        frames[:] = 0  # a buffer that the script uses again
        run.log({"v": video, "a": worldlab.Audio(tone, 8000)}, 7)
        run.log({"h": worldlab.Histogram(counted, "weights", bins=2)}, 8, method="m")
    with av.open(stored(database, "v")[0]) as file:
        assert file.streams.video[0].average_rate == 5
        levels = [frame.to_ndarray(format="rgb24").mean() for frame in file.decode(video=0)]
    assert levels == pytest.approx(np.linspace(0, 255, 5), abs=3)
    with wave.open(stored(database, "a")[0]) as sound:
        samples = np.frombuffer(sound.readframes(10**6), "<i2") / 32768
        assert sound.getframerate() == 8000 and samples == pytest.approx(tone, abs=1e-4)
    histogram = {"edges": [0, 2, 4], "counts": [3, 1], "nonfinite": 1}
    assert json.load(stored(database, "h")[0]) == histogram
    assert ask(db, "SELECT name, method, step, kind, caption FROM v_media ORDER BY name") == [
        ("a", "", 7, "audio", ""),
        ("h", "m", 8, "histogram", "weights"),
        ("v", "", 7, "video", ""),
    ]


def test_the_script_goes_on_while_a_video_is_encoded(db, monkeypatch):
    gone_on, encode = threading.Event(), encoders.mp4
    monkeypatch.setattr(encoders, "mp4", lambda *a: gone_on.wait(30) and encode(*a))
    with worldlab.track("s") as run:
        run.log({"v": worldlab.Video(np.zeros((2, 4, 4)))})
        run.log({"loss": 1})
        assert ask(db, "SELECT step FROM v_media") == []
        gone_on.set()
    assert ask(db, "SELECT step FROM v_media") == [(0,)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: worldlab.Image(np.zeros((5, 6, 7))), "1, 3 or 4 channels"),
        (lambda: worldlab.Image("absent.png"), "Cannot read absent.png"),
        (lambda: worldlab.Video(b"no film"), "not a whole video file"),
        (lambda: worldlab.Video(np.zeros((2, 4, 4)), fps=0), "fps must be"),
        (lambda: worldlab.Audio(np.zeros(9)), "sample rate must be"),
        (lambda: worldlab.Histogram(counts=[1], edges=[1, 0]), "must be finite, rise"),
    ],
)
def test_what_cannot_be_shown_is_refused_at_once(make, words):
    with pytest.raises(InputError, match=words):
        make()


@pytest.mark.slow
def test_media_are_kept_from_a_forked_child_and_while_python_shuts_down(db):
    code = """
import atexit, os, threading, worldlab
def log(name):
    with worldlab.track('s', capture=False) as run:
        run.log({name: worldlab.Image([[0.0, 1.0]])})
log('parent')
if not os.fork():
    log('child')
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), log('late'))).start()
run = worldlab.track('s', capture=False)
atexit.register(lambda: run.log({'at exit': worldlab.Image([[0.0, 1.0]])}))
"""
    script(code, WORLDLAB_DB=db)
    names = [name for (name,) in ask(db, "SELECT name FROM v_media ORDER BY 1")]
    assert names == ["at exit", "child", "late", "parent"]


@pytest.mark.slow
def test_a_resumed_run_shows_the_media_that_led_to_its_end(db):
    with worldlab.track("s") as run:
        for step in (0, 1, 2):
            run.log({"a": worldlab.Image(PIXELS, "first"), "x": 1}, step)
    with worldlab.track(resume=run.id) as again:
        again.log({"a": worldlab.Image(PIXELS, "second"), "x": 2}, 1)
    assert ask(db, "SELECT step, caption FROM v_media ORDER BY 1") == [(0, "first"), (1, "second")]


@pytest.mark.slow
def test_media_wait_in_the_spool_while_the_database_is_away(postgres, cli):
    db = postgres.new_database()
    code = "import os, worldlab as w\nr = w.track('s')\nr.log({'a': w.Image([[0.0, 1.0]])}, 4)\n"
    postgres.stop()
    try:
        script(code + "r.artifact(b'x', 'f', step=2)\nr.flush()\nos._exit(0)", WORLDLAB_DB=db)
    finally:
        postgres.start()
    cli("sync", "--db", db)
    both = "SELECT name, step FROM v_media UNION ALL SELECT name, step FROM v_artifacts ORDER BY 1"
    assert ask(db, both) == [("a", 4), ("f", 2)]


@pytest.mark.both_databases
def test_artifacts_come_back_by_version_from_files_folders_and_streams(db, cli):
    Path("model/deep").mkdir(parents=True)
    Path("model/deep/w.bin").write_bytes(b"weights")
    with worldlab.track("s", capture=False) as run:
        for step in (10, 20):
            (stream := io.BytesIO()).write(b"at %d" % step)
            run.artifact(stream, "last.pt", step=step)
        run.artifact("model")
    lab = worldlab.open()
    assert lab.artifact(run.id, "last.pt") == b"at 20"
    assert lab.artifact(run.id[:8], "last.pt", step=10) == b"at 10"
    assert lab.artifact(run.id, "model/deep/w.bin") == b"weights"
    with pytest.raises(InputError, match="no version at step 5; its steps are 10"):
        lab.artifact(run.id, "last.pt", step=5)
    assert lab.download(run.id, "out") == [Path("out/last.pt"), Path("out/model")]
    assert Path("out/model/deep/w.bin").read_bytes() == b"weights"
    assert cli("download", run.id, "out", "--name", "model").out == "out/model\n"
    assert "replaces nothing" in cli("download", run.id, "out", "--step", 10, status=2).err
    assert sorted(path.name for path in Path("out").iterdir()) == ["last.pt", "model"]
    assert Path("out/last.pt").read_bytes() == b"at 20"


def test_a_stored_name_cannot_lead_a_download_out_of_its_folder(cli):
    with worldlab.track("s", capture=False) as run:
        run.artifact(b"x", "../escaped")
    assert "would lead out" in cli("download", run.id, "out", status=2).err
    assert list(Path().rglob("escaped")) == []
