import re

import numpy as np
import pytest

from tests.support.data import write_dataset
from worldlab import InputError
from worldlab.core.datasets.dataset import Dataset
from worldlab.core.datasets.readers.sensor_tables import read_dataset
from worldlab.core.numerics.arrays import Bundle


def tiny(folder, table, more=""):
    (folder / "t.csv").write_text(table)
    (folder / "d.toml").write_text(
        f'name = "d"\nentity = "e"\nconditions = ["c"]\nrepeat = "r"\nsensors.s = "t.csv"\n{more}'
    )
    return read_dataset(folder / "d.toml")


def test_cells_land_where_their_keys_say_and_gaps_are_masked(tmp_path):
    dataset = tiny(tmp_path, "x,r,e,c\n1.5,1,NA,10\n2.5,0,007,9\n,0,NA,9\n")
    assert (dataset.entities, dataset.labels, dataset.repeats) == (
        ["007", "NA"],
        ["9", "10"],
        [0, 1],
    )
    assert dataset.sensors["s"][1, 1, 1, 0] == 1.5
    assert dataset.sensors["s"][0, 0, 0, 0] == 2.5
    assert dataset.shape()["missing"] == 6
    assert (
        Dataset.from_bundle("d", Bundle.from_bytes(dataset.to_bytes())).fingerprint()
        == dataset.fingerprint()
    )


def test_each_kind_of_condition_has_its_own_encoding(tmp_path):
    table = "e,c,r,x\na,0,0,1\na,90,0,1\na,-90,0,1\n"
    assert tiny(tmp_path, table).queries().tolist() == [[-1], [0], [1]]
    assert tiny(tmp_path, table, "circular.c = 360").queries() == pytest.approx(
        np.array([[1, 0], [0, 1], [0, -1]])
    )
    assert tiny(tmp_path, table, 'categorical = ["c"]').queries().tolist() == np.eye(3).tolist()


def test_a_condition_shows_the_decimal_mark_where_the_features_are_whole(tmp_path):
    assert tiny(tmp_path, "e;c;r;x\na;0,5;0;1\na;1,5;0;2\n").labels == ["0.5", "1.5"]


def reversed_rows(text):
    head, *rows = text.splitlines()
    return "\n".join([head, *reversed(rows)])


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (reversed_rows, "utf-8"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: text.replace(",", ";").replace(".", ","), "cp1252"),
        (lambda text: "Mesures, été\n\n" + text.replace("\n", ",\n\n"), "cp1252"),
        (lambda text: text.replace("thing,kind", " Thing , KIND"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_dataset(tmp_path, change, encoding):
    file = write_dataset(tmp_path)
    clean, table = read_dataset(file), tmp_path / "sound.csv"
    table.write_bytes(change(table.read_text()).encode(encoding))
    assert read_dataset(file).fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("", "is empty"),
        ("e,c,r,x\n", "no rows"),
        ("e,c,r\na,b,0\n", "no feature columns"),
        ("e,c,rr,x\na,b,0,1\n", "line 1: Unknown column 'r'; did you mean 'rr'"),
        ("e,c,r,x,X\na,b,0,1,2\n", "two columns are named 'x'"),
        (",e,c,r,x\n0,a,b,0,1\n", "column 1 has values but no name"),
        ("e,c,r,x\na,b,0,1\n\na,b,0,2\n", "line 4: 'a' under 'b', repeat 0, is also on line 2"),
        ("e,c,r,x,y\na,b,0,1,oops\n", "line 2, column 'y': expected a number"),
        ("e,c,r,x,y\na,b,0,1,\n", "line 2, column 'y'"),
        ("e,c,r,x\na,b,0,inf\n", "line 2, column 'x'"),
        ("e,c,r,x,y\na,b,0,1\n", "line 2: expected 5 cells, but found 4"),
        ("e,c,r,x\na,b,first,1\n", "line 2, column 'r': expected a whole number"),
        ("e,c,r,x\n,b,0,1\n", "line 2, column 'e'"),
        ("e,c,r,x\na,20,0,1\na,3O,0,1\n", "line 3, column 'c': expected a number"),
        ("e,c,r,x\na,tap,0,1\nb,Tap,0,1\n", "line 3, column 'c': 'Tap' is almost 'tap'"),
        ("e;c;r;x\na;b;0;1,234\n", "decimal mark or a thousands separator"),
        ("e;c;r;x;y\na;b;0;0,5;1.234\n", "line 2, column 'y'"),
    ],
)
def test_anything_doubtful_is_refused_with_its_place(tmp_path, table, complaint):
    with pytest.raises(InputError, match=rf"t\.csv.*{re.escape(complaint)}"):
        tiny(tmp_path, table)


def test_an_entity_cannot_be_in_two_groups(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'g': 'a' is in 'y' here"):
        tiny(tmp_path, "e,g,c,r,x\na,x,b,0,1\na,y,b,1,1\n", 'group = "g"')
