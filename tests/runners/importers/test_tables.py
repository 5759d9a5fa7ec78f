"""`import csv`, on tables as people save them."""

import math
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sqlalchemy import update

import worldlab
from tests.support.data import ask
from worldlab.db import schema
from worldlab.runners.importers import former_ids

WIDE = (
    "model,seed,lr,größe,bias,nmse,return\n"
    "gru,0,0.001,1.0,true,0.25,1200\ngru,1,0.001,1.0,true,0.75,\nmlp,0,0.01,2.5,false,nan,-3\n"
)
OPTIONS = ["--study", "s", "--method", "model", "--seed", "seed"]
OPTIONS += ["--setting", "lr", "--setting", "größe", "--setting", "bias"]
METRICS = ["--metric", "nmse", "--metric", "return"]
SAVED = {
    "windows": WIDE.replace("\n", "\r\n").encode("cp1252"),
    "marked": WIDE.encode("utf-8-sig"),
    "unicode text": WIDE.replace(",", "\t").encode("utf-16"),
    "german": WIDE.replace(",", ";").replace(".", ",").encode(),
    "spreadsheet": WIDE.replace("1.0", "1").replace("true", "TRUE").replace("\n", ",,\n").encode(),
    "typed": ("Results\n\n" + WIDE.replace(",", " , ").replace("nmse", "NMSE") + "\n\n").encode(),
    "exponents": WIDE.replace("0.001", "1E-03").replace("nan", "NaN").encode(),
}


@pytest.mark.parametrize("how", [*SAVED, "long", "xlsx"])
def test_the_same_table_gives_the_same_runs_however_it_was_saved(cli, how):
    file, metrics = "t.xlsx" if how == "xlsx" else "t.csv", METRICS
    Path("t.csv").write_text(WIDE)
    assert "Added 3 runs" in cli("import", "csv", "t.csv", *OPTIONS, *METRICS).err
    frame = pd.read_csv("t.csv", keep_default_na=False)
    if how == "long":
        frame.melt(list(frame.columns[:5]), var_name="what").to_csv(file, index=False)
        metrics = ["--metric", "what", "--value", "value"]
    elif how == "xlsx":
        frame.to_excel(file, index=False)
        cli("delete", "--where", "study = s", "--yes")
    else:
        Path(file).write_bytes(SAVED[how])
    said = cli("import", "csv", file, *OPTIONS, *metrics).err
    assert ("Added 3 runs" if how == "xlsx" else "Added 0 runs, updated 0, and left 3") in said
    found = worldlab.open().results(sort=["method", "seed", "metric"])
    assert found.value.tolist() == pytest.approx([0.25, 1200, 0.75, math.nan, -3], nan_ok=True)


def test_parquet_tells_a_run_that_diverged_from_an_empty_cell(db, cli):
    columns = {"seed": [0, 1, 2**63 - 1], "nmse": [math.nan, None, 0.1 + 0.2]}
    parquet.write_table(pa.table(columns), "t.parquet")
    cli("import", "csv", "t.parquet", "--study=s", "--seed=seed", "--metric=nmse")
    found = worldlab.open().results(sort=["seed"])
    assert list(map(int, found.seed)) == [0, 2**63 - 1]
    assert list(map(repr, found.value.tolist())) == ["nan", "0.30000000000000004"]


def test_an_export_of_wandb_keeps_names_times_and_failures(db, cli):
    Path("export.csv").write_text(
        '"Name","State","Notes","Created","Runtime","lr","seed","acc"\n'
        '"calm-sun-1","finished","-","2025-03-01T09:30:00.000Z","61","0.1","0","0.9"\n'
        '"red-sky-2","crashed","a,\nb","2025-03-02T10:00:00.000Z","5","0.1","1","0.1"\n'
    )
    options = ["--study", "s", "--seed", "seed", "--setting", "lr", "--metric", "acc"]
    cli("import", "csv", "export.csv", *options)
    assert ask(db, "SELECT name, status, created_at FROM v_runs ORDER BY seed") == [
        ("calm-sun-1", "succeeded", "2025-03-01 09:30:00"),
        ("red-sky-2", "failed", "2025-03-02 10:00:00"),
    ]
    assert worldlab.open().table("s").frame[["value", "n"]].values.tolist() == [[0.9, 1]]
    cli("delete", "--where", "name = red-sky-2", "--yes")
    assert "1 runs had been deleted" in cli("import", "csv", "export.csv", *options).err


@pytest.mark.both_databases
def test_steps_make_curves_and_a_corrected_or_second_file_loses_nothing(db, cli):
    options = ["--study", "s", "--seed", "seed", "--step", "step", "--time", "at"]
    for metric, last in (("loss", 2), ("loss", 1), ("reward", 7)):
        rows = f"0,10,{last},1700000060\n0,0,3,1700000000\n"
        Path("a.csv").write_text(f"seed,step,{metric},at\n{rows}")
        cli("import", "csv", "a.csv", *options, "--metric", metric)
    points = ask(db, "SELECT name, value, logged_at FROM v_curves WHERE step = 10 ORDER BY 1")
    assert points == [("loss", 1, 1_700_000_060), ("reward", 7, 1_700_000_060)]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gru,1", "gru,0", "line 3, column 'nmse': the same run has 'nmse' in line 2 too"),
        ("0.75", "75%", "line 3, column 'nmse': expected a number such as 1.5, but found '75%'"),
        ("1200", '"1,200"', "or a thousands separator; give --decimal."),
        ("gru,1", "gru,1.5", "column 'seed': expected a seed that is a whole number"),
        ("gru,1", "GRU,1", "'GRU' is almost 'gru'"),
        ("mlp,0", "Total,1", "line 4, column 'model': remove this row of totals"),
        ("mlp,0", "gru,", "line 4, column 'seed': this row has no seed"),
        ("nmse", "mse", "column 'nmse'"),
        (",nan,-3\n", "", "line 4: expected 7 cells, but found 5"),
    ],
)
def test_a_doubtful_table_is_refused_whole(cli, old, new, words):
    Path("a.csv").write_text(WIDE.replace(old, new))
    assert words in cli("import", "csv", "a.csv", *OPTIONS, *METRICS, status=2).err
    assert not Path("worldlab.db").exists()


def test_filling_in_a_blank_cell_updates_its_run(cli, db):
    for f1 in ("", 0.4):
        Path("t.csv").write_text(f"name,acc,f1\na,0.1,{f1}\nb,0.2,0.5\n")
        cli("import", "csv", "t.csv", "--study=s", "--name=name", "--metric=acc", "--metric=f1")
    assert ask(db, "SELECT metric, count(*) FROM v_results GROUP BY 1 ORDER BY 1") == [
        ("acc", 2),
        ("f1", 2),
    ]


def test_rows_of_means_and_spreads_are_not_taken_for_runs(cli):
    Path("t.csv").write_text("name,acc\na,0.1\nb,0.3\nMean,0.2\nStd,0.14\n")
    command = ["import", "csv", "t.csv", "--study=s", "--metric=acc"]
    assert "remove this summary" in cli(*command, "--name=name", status=2).err
    cli(*command, "--method=name")


CURVES = ["--study=s", "--step=step", "--metric=reward"]
LAST = "SELECT source, (SELECT max(value) FROM v_curves c WHERE c.run_id = r.run_id) FROM runs r"


def progress(folder, *rewards):
    Path(folder).mkdir(exist_ok=True)
    rows = "".join(f"{step},{reward}\n" for step, reward in enumerate(rewards))
    (file := Path(folder, "progress.csv")).write_text(f"step,reward\n{rows}")
    return str(file)


def best_by_folder(db):
    found = ask(db, LAST)
    return sorted((re.search(r"(\w+)/progress.csv #\w{6}$", s)[1], v) for s, v in found)


@pytest.mark.both_databases
def test_two_files_are_two_runs_and_each_updates_its_own_by_any_path(db, cli):
    for file in (progress("ppo", 1, 2), progress("dqn", 1, 5)):
        assert "Added 1 run" in cli("import", "csv", file, *CURVES).err
    progress("ppo", 7, 8, 9)
    assert "updated 1" in cli("import", "csv", "dqn/../ppo/progress.csv", *CURVES).err
    assert best_by_folder(db) == [("dqn", 5), ("ppo", 9)]


def test_two_sheets_are_two_sources(db, cli):
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet in ("ppo", "dqn"):
            pd.DataFrame({"acc": [1]}).to_excel(book, sheet_name=sheet, index=False)
    for sheet in ("ppo", "dqn"):
        cli("import", "csv", "book.xlsx", "--study=s", "--metric=acc", f"--sheet={sheet}")
    assert ask(db, "SELECT count(DISTINCT source) FROM runs") == [(2,)]


@pytest.mark.both_databases
def test_a_run_imported_with_no_source_is_updated_only_by_its_own_file(
    db, database, cli, monkeypatch
):
    with monkeypatch.context() as earlier:
        earlier.setattr(
            former_ids, "adopt", lambda _, runs: [replace(r, run_id=r.former_id) for r in runs]
        )
        cli("import", "csv", progress("ppo", 0, 0, 0, 0, 1, 2), *CURVES)
    with database.write() as connection:
        connection.execute(update(schema.runs).values(source=None))
    assert "Added 1 run" in cli("import", "csv", progress("dqn", 0, 0, 0, 0, 3, 4), *CURVES).err
    assert "updated 1" in cli("import", "csv", progress("ppo", 0, 0, 0, 0, 1, 2, 3), *CURVES).err
    assert "updated 1" in cli("import", "csv", progress("ppo", 9), *CURVES).err
    assert best_by_folder(db) == [("dqn", 4), ("ppo", 9)]


def test_a_later_export_of_wandb_updates_its_runs_and_keeps_their_groups(db, cli):
    for file, state in (("monday.csv", "running"), ("friday.csv", "finished")):
        rows = [f"a,{state},2025-03-01T09:30:00Z,{group},0.5" for group in ("baseline", "ours")]
        Path(file).write_text("\n".join(["Name,State,Created,Group,acc", *rows, ""]))
        said = cli("import", "csv", file, "--study=s", "--metric=acc").err
    assert "Added 0 runs, updated 2" in said
    assert sorted(tags["group"] for tags in worldlab.open().runs().tags) == ["baseline", "ours"]


def test_a_curve_that_stops_well_short_of_its_fellows_has_an_unknown_ending(db, cli):
    Path("t.csv").write_text("lr,seed,step,reward\n1,0,100,1\n1,1,97,1\n1,2,3,9\n2,3,3,1\n")
    said = cli("import", "csv", "t.csv", *CURVES, "--seed=seed", "--setting=lr").err
    assert "--status succeeded" in said
    assert ask(db, "SELECT seed FROM v_runs WHERE status = 'unknown'") == [(2,)]


def export(*times, header="Name,State,Created,acc"):
    rows = "".join(f'run{n},crashed,"{time}",0.5\n' for n, time in enumerate(times))
    Path("export.csv").write_text(f"{header}\n{rows}")
    return "import", "csv", "export.csv", "--study=s", "--metric=acc"


@pytest.mark.parametrize(
    "times",
    [
        ("01/03/2025 21:30", "14/03/2025 00:00"),
        ("3/1/25 9:30 PM", "3/14/25"),
        ("01.03.2025 21:30:00", "2025/03/14"),
        ("1 Mar 2025 22:30 +01:00", "Mar 14, 2025"),
        ("45717.8958333333", "45730"),
        ("1740864600000", "1741910400"),
    ],
)
def test_dates_are_read_as_a_spreadsheet_saves_them(db, cli, times):
    cli(*export(*times))
    found = ask(db, "SELECT created_at FROM v_runs ORDER BY name")
    assert found == [("2025-03-01 21:30:00",), ("2025-03-14 00:00:00",)]


def test_a_date_in_doubt_is_refused_until_told(db, cli):
    for times in (["9:30"], ["1 Mar 9:30"], ["2025/03/01 09:30 EST"], ["13/01/2025", "01/13/2025"]):
        assert "column 'Created': expected a time" in cli(*export(*times), status=2).err
    assert "give --dates day-first or" in cli(*export("01/03/2025"), status=2).err
    cli(*export("01/03/2025"), "--dates=month-first")
    assert ask(db, "SELECT created_at FROM v_runs") == [("2025-01-03 00:00:00",)]


def test_wandbs_columns_are_known_in_any_case(db, cli):
    cli(*export("2025-03-01", header="NAME,STATE,CREATED,ACC"))
    assert ask(db, "SELECT name, status FROM v_runs") == [("run0", "failed")]


def test_a_row_of_totals_is_left_out_unless_it_may_be_a_metric(db, cli):
    Path("t.csv").write_text("name,acc\na,1\nb,2\nTotal,3\n")
    command = ["import", "csv", "t.csv", "--study=s"]
    assert "remove this row" in cli(*command, "--metric=name", "--value=acc", status=2).err
    said = cli(*command, "--metric=acc", "--name=name").err
    assert "Added 2 runs" in said and "line 4, column 'name': this row of totals was left" in said
