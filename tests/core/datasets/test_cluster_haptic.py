"""Cluster Haptic, on generated files in its layouts."""

import csv
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import haptic
from worldlab.core.datasets import grid, synthetic
from worldlab.core.datasets.readers.extraction import Extractor
from worldlab.core.episodes.importing import read_any
from worldlab.core.harness.panels.design import Design, prepare
from worldlab.core.studies.study_file import load_study

SMALL = {"surfaces": [0, 117], "conditions": grid.CONDITIONS[8:10]}
TOP = f"{haptic.TOPS['full']}/sensor_data"


def read(path, *settings, extractor=None):
    return read_any(Path(path), None, settings, True, extractor or Extractor(1))


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return haptic.generate(tmp_path_factory.mktemp("full"), **SMALL)


@pytest.mark.slow
def test_every_release_and_a_zip_give_the_same_features(full):
    plain = read(full)
    assert (plain.entities, plain.groups) == (["0", "117"], ["wood", "cloths"])
    assert plain.report["titles"]["117"] == "Sample 58"
    assert (
        read(haptic.zipped(full, "a.zip"), extractor=Extractor(2)).fingerprint()
        == plain.fingerprint()
    )
    assert read(haptic.generate("flat", flat=True, **SMALL)).fingerprint() == plain.fingerprint()
    mirror = read(haptic.generate("mirror", "mirror", **SMALL))
    mini = read(haptic.generate("mini", "mini", **SMALL))
    assert (
        list(mini.sensors) == ["accel", "audio"] and "the mini release" in mini.report["notes"][0]
    )
    for sensor in ("accel", "audio", "machine"):
        np.testing.assert_allclose(mirror.sensors[sensor], plain.sensors[sensor], atol=1e-4)


def test_the_known_spectra_come_out_at_their_levels(full):
    dataset = read(full)
    for sensor, features, scale in (
        ("accel", slice(64, 96, 2), 0.02),
        ("audio", slice(0, 32, 2), 8e-5),
    ):
        found = dataset.sensors[sensor][1, 8:10, :, features].mean(axis=1)
        sizes = scale * np.array([haptic.amplitudes(117, c, sensor) for c in SMALL["conditions"]])
        # Each recording's tones vary by 0.9 dB of their own.
        assert np.abs(found - 10 * np.log10(sizes**2 / 2)).mean() < 0.7
    assert dataset.sensors["machine"][0, 8, 0].argmax() < 20 and dataset.shape()["missing"] == 936


def test_the_feature_settings_are_in_the_fingerprint(full):
    same, other = read(full), read(full, "accel.skip_seconds=0.4")
    np.testing.assert_array_equal(same.sensors["accel"], other.sensors["accel"])
    assert same.fingerprint() != other.fingerprint()


@pytest.mark.slow
def test_an_interrupted_import_goes_on_from_what_it_had(full):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    shutil.copytree(full, "copy")
    with pytest.raises(KeyboardInterrupt):
        read("copy", extractor=Extractor(2, stop))
    accel = sorted(Path("copy", TOP, "accel/0").iterdir())
    shutil.copy(accel[1], accel[0])
    resumed = read("copy", extractor=(extractor := Extractor(1)))
    assert extractor.resumed == 15
    assert resumed.fingerprint() == read(shutil.copytree("copy", "fresh")).fingerprint()


@pytest.mark.slow
def test_each_bad_file_is_named_and_masked(full, cli, db):
    shutil.copytree(full, "copy")
    Path("copy", TOP, "..", "texture_list.xlsx").write_text("malformed")
    damage = {
        "accel/0/0_0_60_500_0.csv": (lambda data: b"", "it is empty"),
        "accel/0/0_0_60_500_1.csv": (
            lambda data: data[: data.index(b"\n", -20_000) - 2],
            "it is cut",
        ),
        "accel/0/0_0_60_1000_0.csv": (lambda data: data[: data.index(b"\n0.9") + 1], "it is cut"),
        "audio/0/0_0_60_500_0.wav": (lambda data: data[:-999], "it is cut short"),
        "audio/0/0_0_60_500_1.wav": (
            lambda data: bytes(2**26 + 1),
            "its 67,108,865 bytes are over",
        ),
        "raw_audio/0/0_0_60_500_1.wav": (lambda data: b"<html>", "it is cut short, or is not WAV"),
    }
    for name, (change, _) in damage.items():
        file = Path("copy", TOP, name)
        file.write_bytes(change(file.read_bytes()))
    said = cli("data", "add", haptic.zipped("copy", "a.zip"), "--synthetic").err
    assert [name for name, (_, why) in damage.items() if f"{name}: {why}" not in said] == []
    assert "accel: 5 found" in said and "names were not read" in said


def test_what_gives_no_dataset_stores_nothing(full, cli):
    Path("cut.zip").write_bytes(haptic.zipped(full, "a.zip").read_bytes()[:99_999])
    with zipfile.ZipFile("empty.zip", "w") as archive:
        archive.writestr("sensor_data/accel/0_0_20_500_0.csv", "")
    for arguments, words in [
        (["cut.zip"], "cut.zip is not a whole zip"),
        (["empty.zip"], "0_0_20_500_0.csv (it is empty)"),
        (["."], "no Cluster Haptic recording"),
        (["a.zip", "--set", "accel.band=3"], "did you mean 'accel.bands'"),
    ]:
        assert words in cli("data", "add", *arguments, status=2).err
    assert not Path("worldlab.db").exists()


def test_the_groups_are_the_authors(test_data):
    with (test_data / "cluster-haptic/texture_list.csv").open() as file:
        theirs = [row["category"] for row in csv.DictReader(file)]
    assert [list(dict.fromkeys(theirs)).index(name) for name in theirs] == list(grid.GROUPS)


def paper_design(lost):
    made = synthetic.generate(synthetic.SyntheticHaptic())
    rng = np.random.default_rng(0)
    for array in made.sensors.values():
        array[rng.random(array.shape[:3]) < lost] = np.nan
    dataset = replace(made, name="c", settings={"reader": grid.NAME})
    (config,) = load_study("sensor-consistency", preset="paper", settings=["dataset=c"]).configs
    config = prepare(config, dataset, ())
    return config, Design(config, dataset)


def test_the_paper_preset_on_a_whole_copy_is_the_protocols():
    config, design = paper_design(0)
    assert (len(design.usable()), config.test_entities, config.dev_entities) == (118, 19, 19)
    assert [*map(len, design.panels.values()), len(design.bridge)] == [7, 6, 67]
    assert (config.target, config.fit_repeats, config.score_repeats) == ("accel", (0,), (1,))


def test_with_scattered_gaps_it_keeps_a_block_that_has_none():
    _, design = paper_design(0.02)
    block = design.recordings("accel", design.usable(), design.bridge, [0, 1])
    assert np.isfinite(block).all() and len(block) > 30 and len(design.bridge) > 15
