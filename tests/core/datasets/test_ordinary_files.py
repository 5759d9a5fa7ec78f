"""Stray bytes, accents in two forms, and what spreadsheets and a phone's sensor app save."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from worldlab import InputError
from worldlab.core.basics.text import read_toml
from worldlab.core.datasets.readers.dataset_file import TextTables
from worldlab.core.datasets.readers.sensor_tables import read_dataset
from worldlab.core.datasets.readers.table_files import Wanted, parse_table, read_table
from worldlab.core.episodes.readers import tables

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
@pytest.mark.slow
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


def column(text, keys=("k",), quickly=False, **settings):
    wanted, data = Wanted(keys, ["x"]), text.encode()
    table = parse_table(Path("t.csv"), data, wanted, TextTables(**settings), quickly=quickly)
    return table.numbers("x").tolist()


@pytest.mark.parametrize(
    "text",
    [
        'k,x\na,"1,200"\nb,"-1,904.5"\n',
        "k;x\na;1.200\nb;-1.904,5\n",
        "k;x\na;1\u00a0200\nb;\u22121\u202f904,5\n",
        "k;x\na;1'200\nb;-1'904.5\n",
        "k,x\n,m/s^2\na,1200\nb,-1904.5\n",
        "k,x\n[name],[1/s]\na,1200\nb,-1904.5\n",
        "k,x\nsteps,m s-2\n1,1200\n2,-1904.5\n",
        "k,x\na,1200\nb,-1904.5\nTotal,-704.5\n",
        "remark,k,x\n,a,1200\n,b,-1904.5\nSum,c,-704.5\n",
    ],
)
def test_thousands_a_row_of_units_and_a_row_of_totals_make_no_difference(text):
    assert column(text) == [1200, -1904.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('k,x\na,0.5\nb,"1,200"\n', "line 3, .* separator; set decimal in the dataset file.$"),
        ('k,x\na,0.5\nb,"12,34.5"\n', "line 3, column 'x': expected a number"),
        ("k,x\na,failed\nb,1\n", "line 2, column 'x': expected a number"),
        ("k,x\n,about 3\nb,1\n", "line 2, column 'x': expected a number"),
        ("k,x\n,nan\nb,1\n", "line 2, column 'x': expected a number"),
        ("k,x\na,1\nb,3\nAverage,2\n", "line 4, column 'k': remove this row of totals"),
        ("k,x\nmax,0\nmean,0\nsum,0\n", "line 4, column 'k': remove this row of totals"),
        ("k,x\na,1\n```\n", "line 3: expected 2 cells, but found 1: '```'"),
    ],
)
def test_what_only_resembles_those_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        column(text)


def test_numbers_that_a_workbook_keeps_as_text_may_have_decimal_commas():
    pd.DataFrame({"x": [1.25, "1904,5"]}).to_excel("t.xlsx", index=False)
    table = read_table(Path("t.xlsx"), Wanted((), ["x"]), TextTables())
    assert table.numbers("x").tolist() == [1.25, 1904.5]


def test_the_decimal_mark_settles_a_number_in_doubt():
    assert [column("k;x\na;1,200\n", decimal=mark) for mark in ".,"] == [[1200], [1.2]]


@pytest.mark.parametrize("quickly", [False, True])
def test_nanoseconds_keep_every_digit_however_they_are_written(quickly):
    text = "x\n1700000000000000001.0\n1.700000000000000002e18\n"
    assert column(text, (), quickly) == [1700000000000000001, 1700000000000000002]


def episodes(*texts, **keys):
    for number, text in enumerate(texts):
        Path(f"{number}.csv").write_text(text)
    values = {"name": "d", "kind": "episodes", "path": "{episode}.csv", "observations": "x"}
    return tables.read(Path("d.toml"), values | {"time": "t"} | keys).recordings


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("t,x\nms,m\n0,1\n1,2\n", {}),
        ("t_ms,x\n0,1\n1,2\n", {"time": "t_ms"}),
        ("t,x\n1700000000.001,1\n1700000000.002,2\n", {}),
        ("t,x\n1700000000123456789.0,1\n1700000000124456789.0,2\n", {"time_unit": "ns"}),
    ],
)
def test_an_episodes_times_have_the_unit_that_is_stated_and_lose_no_digit(text, keys):
    assert episodes(text, **keys)[0].times == pytest.approx([0, 0.001], rel=1e-12)


@pytest.mark.parametrize(
    ("texts", "keys", "words"),
    [
        (["t,x\nmin,m\n0,1\n"], {}, "times must be in s, ms, us, ns, but are in 'min'"),
        (["t,x\n1700000000000,1\n"], {}, "too late a time in s; set time_unit"),
        (["t,x\ns,m\n0,1\n", "t,x\ns,mm\n0,1\n"], {}, "1.csv, column 'x' is in mm, but in m in"),
        (["t,x\ns,deg\n0,1\n"], {"state": {"a": "x"}, "angles": "a"}, "list it under degrees"),
    ],
)
def test_units_that_would_be_mistaken_are_refused(texts, keys, words):
    with pytest.raises(InputError, match=words):
        episodes(*texts, **keys)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('path =\u00a0"a\\\\b"', r"column 7\). The character there is a no-break space, [^.]*\.$"),
        ("name = \u201ca\u201d", "is a left double quotation mark"),
        ("größe = 1", "such as 'ö' goes in quotes"),
        ("```toml\na = 1\n```", "Remove the lines of ```"),
    ],
)
def test_a_character_that_toml_cannot_take_is_named(text, words):
    Path("d.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_toml(Path("d.toml"))
