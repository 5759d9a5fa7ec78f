"""One grammar of filters, wherever a filter is taken."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import worldlab
from tests.support.app import Page
from tests.support.tracking import track
from worldlab import InputError
from worldlab.core.analysis import filters

RUNS = {
    1: ({"lr": 0.5, "name": "A and B", "huber[d=1.3]": 1, "layers": [1, 2]}, "gru", ""),
    2: ({"lr": 1, "name": "o'brien", "huber[d=1.3]": 2, "fast": True}, "rnn", ""),
    3: ({"lr": 2, "name": ">5", "time in s": 7, "fast": False, "owner": "x"}, "gru", "AB"),
    4: ({"lr": 4, "name": '"q"', "fast": None, "split": "own"}, "x or y=z", "AB"),
}
EVERYWHERE = {
    "lr<=1": [1, 2],
    "lr < 2": [1, 2],
    "lr=1e0": [2],
    "lr == 1": [2],
    "lr != 1": [1, 3, 4],
    "config.lr >= 2": [3, 4],
    "condition=": [1, 2],
    "condition = AB and lr > 2": [4],
    "method = gru": [1, 3],
    "method != gru": [2, 4],
    "method ~ RU": [1, 3],
    "lr < 1 or lr > 2": [1, 4],
    "lr < 1 OR method = gru AND condition = AB": [1, 3],
    "(lr < 1 or method = gru) and condition = AB": [3],
    "((lr = 1))": [2],
    "lr in (1, 2)": [2, 3],
    "lr not in [1, 2]": [1, 4],
    'name in ("A and B", o\'brien)': [1, 2],
    "name = 'A and B'": [1],
    'name = "A and B"': [1],
    "name = o'brien and lr = 1": [2],
    '"huber[d=1.3]" = 2': [2],
    'config."huber[d=1.3]" < 2': [1],
    "huber[d=1.3] = 2": [2],
    '"mse[d=1]" > 2': [3, 4],
    'min("a:b") < 2': [1],
    'max("a:b") > 3': [4],
    "time in s > 5": [3],
    "layers=[1, 2]": [1],
    "fast = True": [2],
    "tag = t3": [3],
    "seed = 2 or status = failed": [2],
    'name=">5"': [3],
    r'name="\"q\""': [4],
    "owner != x": [1, 2, 3, 4],
    "config.owner = x": [3],
    "config.split = own": [4],
}
IN_TABLES = {
    'method="x or y=z"': [4],
    "metric=mse[d=1]": [1, 2, 3, 4],
    "config.owner=null": [1, 2, 4],
    "split=test": [1, 2, 3, 4],
    "fast=null": [1, 4],
    "dataset=null": [1, 2, 3, 4],
    "level=null": [1, 2, 3, 4],
    " lr =1": [2],
}


@pytest.fixture
def lab(database):
    for value, (config, method, condition) in RUNS.items():
        how = {"method": method, "condition": condition, "options": {"tags": [f"t{value}", "all"]}}
        with worldlab.track("s", config, seed=value, **how.pop("options")) as run:
            run.result("loss", value, **how)
            run.result("mse[d=1]", value)
            run.log({"a:b": value})
    with worldlab.open() as opened:
        yield opened


def tabled(lab, where, metric="loss"):
    return sorted(lab.table("s", metric, where=where, rows="config").frame["value"])


@pytest.mark.slow
def test_a_filter_picks_the_same_runs_in_lists_results_and_tables(cli, lab):
    for where, wanted in EVERYWHERE.items():
        assert tabled(lab, where) == wanted, where
        assert sorted(lab.results(metric="loss", where=where).value) == wanted, where
        if "condition" in where or "method !=" in where:
            continue  # each run also has a result with no method or condition
        assert sorted(lab.runs(where=where).seed) == wanted, where
    assert sorted(lab.runs(where="condition = AB").seed) == [3, 4]
    assert len(lab.runs(where="condition=")) == 4


@pytest.mark.slow
def test_the_commands_and_the_pages_take_it_too(cli, lab):
    where = "lr<=0.5 or method in (rnn)"
    listed = json.loads(cli("runs", "--where", where, "--format=json").out)
    table = json.loads(cli("table", "s", "--metric=loss", "--where", where, "--format=json").out)
    assert sorted(row["seed"] for row in listed) == sorted(row["value"] for row in table) == [1, 2]
    assert sorted(Page(f"runs?where={where}").table("rows")["seed"]) == [1, 2]
    rows = csv.DictReader(
        Page(f"tables?metric=loss&where={where}").download("table.csv").splitlines()
    )
    assert sorted(row["value"] for row in rows) == ["1.0", "2.0"]
    assert len(Page("tables?metric=loss&where=lr=1; lr=2").table("table")) == 2
    found = lab.compare("lr < 1", "lr in (1)", metrics="mse[d=1]", where="seed > 0")
    assert found.frame["difference"].tolist() == [-1]


def test_a_table_takes_its_own_columns_unset_settings_and_dicts(lab):
    for where, wanted in IN_TABLES.items():
        assert tabled(lab, where) == wanted, where
    (short,) = lab.runs(where="lr = 1").config_hash
    for where in ({"config": short}, {"config": short[:5]}, {"lr": 1.0}, {"fast": True}):
        assert tabled(lab, where) == [2], where
    assert tabled(lab, {"layers": [[1, 2]], "seed": ("1", 2)}) == [1]
    assert sorted(lab.runs(where=f"config={short[:8]}").seed) == [2]


@given(st.lists(st.sampled_from([*"a1 =<>~!,()[]'\"", " and ", " or ", " in "])).map("".join))
@pytest.mark.slow
def test_a_filter_that_worldlab_writes_reads_back_as_its_value(value):
    assert filters.parse(filters.equals("method", value)).required == {"method": [value]}


def test_a_method_or_study_of_any_name_can_be_a_side(database):
    for study, method, value in (("a or b", "x and y", 1), ("c > d", "'z'", 3)):
        track(study, seed=0, results={"loss": value}, method=method)
    for sides in (("x and y", "'z'"), ("a or b", "c > d"), ('study="a or b"', 'study="c > d"')):
        assert worldlab.open().compare(*sides).frame["difference"].tolist() == [-2]


def test_repeating_a_key_allows_each_value_but_every_tag_must_be_there(lab):
    assert tabled(lab, ["lr=1", "lr=2"]) == sorted(lab.runs(where=["lr=1", "lr=2"]).seed) == [2, 3]
    assert lab.runs(where="lr=1 and lr=2").empty
    assert (
        tabled(lab, ["tag=all", "tag=t1"]) == [*lab.runs(where=["tag=all", "tag=t1"]).seed] == [1]
    )


def test_a_filter_on_an_outcome_never_leaves_a_table_with_the_seeds_that_did_well(database):
    for lr, values in ((1, [1, 9]), (2, [5, 7])):
        for seed, value in enumerate(values):
            track("s", {"lr": lr}, seed, results={"loss": value})
    track("s", {"lr": 1}, 2, status="failed")
    for where in ("loss < 2", "status = succeeded and lr = 1"):
        frame = worldlab.open().table("s", where=where).frame
        assert frame[["value", "n", "n_failed"]].to_numpy().tolist() == [[5, 2, 1]]


def test_a_filter_that_makes_no_sense_gets_a_sentence(lab):
    for where, words in {
        "lr": "Expected a filter",
        "lr => 1": "Expected a filter",
        "lr < 1 or": "a number",
        "name = A and B": "double quotes",
        "(lr = 1": "Unknown key",
        "lr < low": "a number",
        "(" * 30 + "lr = 1" + ")" * 30: "20 deep",
        "x" * 5001: "5,000 characters",
    }.items():
        for ask in (lab.runs, lab.results, lambda where: lab.table("s", where=where)):
            with pytest.raises(InputError, match=words):
                ask(where=where)


@pytest.mark.parametrize("key", ["run_id", "config", "git_commit"])
def test_an_empty_id_deletes_nothing(cli, db, key):
    track()
    assert "got nothing" in cli("delete", f"--where={key}=", "--yes", status=2).err
    assert len(worldlab.open().runs()) == 1


@pytest.mark.parametrize("not_measured_again", [{}, {"seconds": 5}])
def test_a_superseded_score_does_not_pass_a_filter(cli, db, not_measured_again):
    track("s", {"lr": 1}, 0, results={"acc": 0.1} | not_measured_again)
    for lr, acc in ((1, 0.9), (2, 0.2)):
        track("s", {"lr": lr}, 0, results={"acc": acc})
    assert worldlab.open().table("s", "acc", where="acc < 0.5").frame["value"].tolist() == [0.2]


def test_a_studys_name_does_not_decide_which_metrics_are_compared(db):
    for study in ("metric-a", "metric-b"):
        with worldlab.track(study, seed=0) as run:
            run.result("acc", 1, better="higher")
            run.result("seconds", 5)
    assert worldlab.open().compare("metric-a", "metric-b").frame["metric"].tolist() == ["acc"]


@pytest.mark.slow
def test_a_column_of_results_is_tested_alike_in_tables_and_in_frames(database):
    places = [("a", 1), ("B", 2.5), ("é", 10), ("É", None), ("null", 0)]
    with worldlab.track("s", seed=0) as run:
        for value, (method, level) in enumerate(places):
            sweep = {} if level is None else {"axis": "k", "level": level}
            run.result("loss", value, method=method, population=f"{method}%", **sweep)
    lab = worldlab.open()
    for where, wanted in {
        "method < a": [1],
        "method ~ b or method ~ é": [1, 2],
        "method = null": [4],
        "level = 1e0 or level > 9": [0, 2],
        "level = null": [3],
        "level != 0": [0, 1, 2, 3],
        "level not in (null, 2.5)": [0, 2, 4],
        "population ~ B%": [1],
        "oracle = False and level < 1": [4],
    }.items():
        table = lab.table("s", where=where, rows=["method", "level"])
        assert sorted(table.frame["value"]) == sorted(lab.results(where=where).value) == wanted, (
            where
        )
    for ask in (lab.results, lambda where: lab.table("s", where=where)):
        with pytest.raises(InputError, match="a number"):
            ask(where="level < low")
    assert len(lab.results(where={"level": list(range(1, 1500))})) == 2


def test_null_finds_the_runs_that_lack_a_name_or_a_dataset(database):
    worldlab.track("s", seed=0).finish()
    worldlab.track("s", seed=1, name="n", dataset="d").finish()
    for where, wanted in {
        "name = null": [0],
        "dataset = null": [0],
        "dataset != null": [1],
    }.items():
        assert [*worldlab.open().runs(where=where).seed] == wanted, where
