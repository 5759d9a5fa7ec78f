"""Stray bytes, accents in two forms, and what a phone's sensor app saves."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from worldlab import InputError
from worldlab.core.datasets.readers.sensor_tables import read_dataset

HEAD = 'name = "d"\nentity = "thing"\nconditions = ["speed"]\nrepeat = "trial"\n'


def table(*names):
    return "thing,speed,trial,f\n" + "".join(f"{name},1,0,0.5\n" for name in names)


def entities(more="", **files):
    for sensor, data in files.items():
        Path(f"{sensor}.csv").write_bytes(data)
    paths = "".join(f'{sensor} = "{sensor}.csv"\n' for sensor in files)
    Path("d.toml").write_text(f"{HEAD}{more}\n[sensors]\n{paths}")
    return read_dataset(Path("d.toml")).entities


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_one_stray_byte_spoils_no_other_letter(encoding):
    data = table("café", "thé", "5?m").encode(encoding).replace(b"?", b"\xb5")
    assert entities(a=data) == ["5µm", "café", "thé"]


def test_the_encoding_key_settles_doubt():
    assert entities('encoding = "cp1250"', a=table("łódź").encode("cp1250")) == ["łódź"]
    assert entities('encoding = "utf-8"', a=table("cafÃ©").encode()) == ["cafÃ©"]
    with pytest.raises(InputError, match=r"a.csv cannot be read as text: .* position 20"):
        entities('encoding = "utf-8"', a=table("é").encode("cp1252"))
    with pytest.raises(InputError, match="'klingon' is not the name of an encoding"):
        entities('encoding = "klingon"', a=b"")


def test_a_label_in_two_unicode_forms_is_one_label():
    composed, apart = (table(unicodedata.normalize(f, "café")).encode() for f in ("NFC", "NFD"))
    assert entities(a=composed, b=apart) == ["caf\xe9"]


@pytest.mark.parametrize(
    ("heading", "per_second", "saved_as"),
    [("Time (s)", 1, {}), ("Time [ms]", 1000, {"sep": ";", "decimal": ","})],
)
def test_a_phones_recording_is_read_and_bands_that_miss_its_power_are_noticed(
    cli, heading, per_second, saved_as
):
    times = np.arange(1000) / 100
    walking = 9.81 + np.sin(2 * np.pi * 2 * times) + 0.1 * np.sin(2 * np.pi * 30 * times)
    frame = pd.DataFrame({heading: times * per_second, "Acceleration z (m/s^2)": walking})
    frame.to_csv("grass_1_0.csv", index=False, **saved_as)
    description = HEAD + '[sensors.accel]\npath = "{thing}_{speed}_{trial}.csv"\n'
    Path("d.toml").write_text(description)
    said = cli("data", "add", "d.toml").err
    assert "accel: 32 bands from 20 to 40 Hz" in said and "hold only 1% of the power" in said

    Path("d.toml").write_text(description + "low_hz = 0.5\n")
    assert "Warning" not in cli("data", "add", "d.toml").err
    power = 10 ** (read_dataset(Path("d.toml")).sensors["accel"] / 10)
    assert power.sum() == pytest.approx(0.5 + 0.005, rel=0.01)
