"""The same table in every format, and raw recordings named by a pattern."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.support.data import write_dataset
from worldlab import InputError
from worldlab.core.datasets.readers.sensor_tables import read_dataset
from worldlab.core.studies.study_file import load_study


def workbook(frame, file):
    with pd.ExcelWriter(file) as book:
        pd.DataFrame([["About"]]).to_excel(book, sheet_name="notes")
        frame.rename(columns=lambda name: f" {name.upper()}").to_excel(
            book, startrow=2, index=False
        )


WRITERS = {
    "tsv": lambda frame, file: frame.to_csv(file, sep="\t", index=False),
    "parquet": lambda frame, file: frame.to_parquet(file),
    "xlsx": workbook,
    "npz": lambda frame, file: np.savez(
        file,
        f=frame.loc[:, "f0":].to_numpy(),
        **{k: np.array(list(frame[k])) for k in frame.columns[:4]},
    ),
}


@pytest.fixture
def saved(tmp_path):
    """The sound table in another format, after some change."""

    def save(suffix, change=lambda frame: frame):
        file = write_dataset(tmp_path)
        frame = pd.read_csv("sound.csv", dtype={"thing": str})
        WRITERS[suffix](change(frame.sample(frac=1, random_state=0)), f"sound.{suffix}")
        file.write_text(file.read_text().replace("sound.csv", f"sound.{suffix}"))
        return file

    return save


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_dataset_and_a_damaged_one_is_named(tmp_path, saved, suffix):
    clean = read_dataset(write_dataset(tmp_path)).fingerprint()
    file, table = saved(suffix), Path(f"sound.{suffix}")
    assert read_dataset(file).fingerprint() == clean
    whole = table.read_bytes()
    if suffix == "tsv":  # cut inside its last number, which still reads as one
        table.write_bytes(whole[:-2])
        assert "sound.tsv has no last line ending" in read_dataset(file).report["notes"][0]
    for data in (whole[:-30], b""):
        table.write_bytes(data)
        with pytest.raises(InputError, match=table.name):
            read_dataset(file)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz"])
def test_typed_tables_refuse_what_text_tables_do(saved, suffix):
    for change, complaint in [
        (lambda f: pd.concat([f, f[:1]]), r"row \d+: .* is also on row"),
        (
            lambda f: f.assign(f1=f.f1.where(f.f1 > 0)),
            r"row \d+, column '[fF]1': expected a number",
        ),
        (lambda f: f.assign(thing=f.thing.astype(int)), "'0' is '000' in"),
    ]:
        with pytest.raises(InputError, match=complaint):
            read_dataset(saved(suffix, change))


def test_a_pickle_is_never_loaded(saved):
    file = saved("npz")
    np.savez("sound.npz", thing=np.array([print], dtype=object))
    with pytest.raises(InputError, match="pickles"):
        read_dataset(file)


def test_a_column_of_remarks_can_be_ignored(tmp_path, saved):
    clean = read_dataset(write_dataset(tmp_path)).fingerprint()
    file = saved("tsv", lambda frame: frame.assign(Remark="fine"))
    with pytest.raises(InputError, match="listed under ignore"):
        read_dataset(file)
    file.write_text('ignore = ["remark"]\n' + file.read_text())
    assert read_dataset(file).fingerprint() == clean


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_work(tmp_path, encoding):
    file, study = write_dataset(tmp_path), Path("study.toml")
    clean = read_dataset(file).fingerprint(), load_study("study.toml").configs
    Path("data").mkdir()
    Path("touch.csv").rename("data/touch.csv")
    for each in (file, study):
        text = "# été\n" + each.read_text().replace('"touch.csv"', r"'data\touch.csv'")
        each.write_text(text, encoding, newline="\r\n")
    assert (read_dataset(file).fingerprint(), load_study("study.toml").configs) == clean


def rig(pattern, more=""):
    Path("d.toml").write_text(
        'name = "rig"\nentity = "sample"\nconditions = ["speed"]\nrepeat = "trial"\n'
        f"[sensors.s]\npath = '{pattern}'\nlow_hz = 100\nhigh_hz = 1600\nbands = 4\n{more}"
    )
    return read_dataset(Path("d.toml"))


@pytest.fixture
def recordings():
    """Half a second of 283 Hz, whose amplitude is the speed ÷ 100."""
    Path("raw").mkdir()
    times = np.arange(4000) / 8000
    for sample, speed in (("007", 10), ("NA", 10), ("NA", 50)):
        wave, stem = speed / 100 * np.sin(2 * np.pi * 283 * times), f"raw/{sample}_{speed}_0"
        soundfile.write(f"{stem}.WAV", wave, 8000)
        pd.DataFrame({"time": times, "z": wave}).to_csv(f"{stem}.csv", index=False)
        untidy = pd.DataFrame({" Z": wave, "T": 1000 * times, "remark": "ok"})[::-1]
        Path(f"{stem}.txt").write_text("Rig 2\n\n" + untidy.to_csv(sep=";", decimal=","), "utf-16")


@pytest.mark.parametrize(
    ("suffix", "more"),
    [
        ("wav", ""),
        ("csv", ""),
        ("csv", 'rate = 8000\nchannels = ["z"]'),
        ("txt", 'time = "t"\ntime_unit = "ms"\nchannels = ["z"]'),
    ],
)
def test_raw_recordings_are_keyed_by_their_names_and_keep_their_levels(recordings, suffix, more):
    dataset = rig(f"raw/{{sample}}_{{speed}}_{{trial}}.{suffix}", more)
    assert (dataset.entities, dataset.labels) == (["007", "NA"], ["10", "50"])
    expected = 10 * np.log10(np.array([[0.1, np.nan], [0.1, 0.5]]) ** 2 / 2)
    np.testing.assert_allclose(dataset.sensors["s"][:, :, 0, 1], expected, atol=0.01)


def test_a_bad_recording_is_refused_with_its_place_or_masked_if_asked(recordings):
    pattern, file = "raw/{sample}_{speed}_{trial}.csv", Path("raw/NA_50_0.csv")
    file.write_text(file.read_text().replace("\n0.00025,", "\n0.00025,oops"))
    with pytest.raises(InputError, match=r"NA_50_0\.csv: line 4, column 'z'"):
        rig(pattern)
    masked = rig(pattern, "skip_unreadable = true")
    assert list(masked.report["unreadable"]) == ["raw/NA_50_0.csv"] and masked.labels == ["10"]


def test_nanoseconds_since_1970_keep_their_digits_however_the_file_was_saved():
    Path("raw").mkdir()
    steps = np.arange(400)
    frame = pd.DataFrame({"Time (ns)": 17 * 10**17 + 125_003 * steps, "z": np.sin(steps / 4)})
    frame.to_csv("raw/a_1_0.csv", index=False)
    frame.to_csv("raw/a_1_0.txt", index=False, sep=";")
    frame.assign(remark="ok").to_parquet("raw/a_1_0.parquet")
    pattern = "raw/{sample}_{speed}_{trial}."
    found = [rig(pattern + suffix, 'channels = ["z"]') for suffix in ("csv", "txt", "parquet")]
    assert len({dataset.fingerprint() for dataset in found}) == 1


def test_the_odd_one_out_is_masked_even_if_it_comes_first(recordings):
    file = Path("raw/007_10_0.csv")
    file.write_text(file.read_text().replace("time,z", "time,y"))
    masked = rig("raw/{sample}_{speed}_{trial}.csv", "skip_unreadable = true")
    assert list(masked.report["unreadable"]) == ["raw/007_10_0.csv"]


def test_a_name_that_splits_two_ways_is_refused_until_the_pattern_settles_it(recordings):
    Path("raw/NA_50_0.csv").rename("raw/red_oak_50_0.csv")
    for pattern, complaint in [
        ("raw/{sample}_{speed}_{trial}.csv", "could be red_oak, 50, 0 or red, oak_50, 0"),
        ("raw/{sample}_{trial}.csv", "needs {speed}"),
        ("raw/{sample}-{speed}-{trial}.csv", "No file matches"),
    ]:
        with pytest.raises(InputError, match=re.escape(complaint)):
            rig(pattern)
    assert "red_oak" in rig("raw/{sample}_{speed:number}_{trial}.csv").entities
