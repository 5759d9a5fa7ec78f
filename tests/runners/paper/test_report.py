import json
import subprocess
from pathlib import Path

import pytest

from tests.support.data import ask, result, store
from tests.support.everything import STUDIES
from tests.support.programs import WORLDLAB, pdflatex, program
from tests.support.tracking import seeds
from worldlab.dashboard.drawing import export
from worldlab.db.schema import VIEWS
from worldlab.db.sql.named_queries import shipped

pytestmark = pytest.mark.slow

AWKWARD = [
    "a_b&c%",
    "optim.lr",
    "mse[0]",
    "a:b",
    "acc@1",
    "[x]",
    "(x)",
    "*",
    "\\end{tabular}$#^~",
    "<b>é λ 筷 😀",
]


def compile_latex(tables):
    pdflatex("\n\n\\newpage\n".join(tables))


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in Path(folder).rglob("*.*")}


def test_every_view_and_shipped_query_answers_alike_on_both_databases(
    cli, full_sqlite, full_postgresql
):
    queries = {view: [f"SELECT * FROM {view}", "--limit", "999999"] for view in VIEWS}
    for name, arguments in (queries | {q.name: ["--named", q.name] for q in shipped()}).items():
        answers = []
        for db in (full_sqlite, full_postgresql):
            rows = json.loads(cli("sql", *arguments, "--format", "json", "--db", db).out)
            inexact = ("mean", "std")
            answers.append(
                sorted(rows, key=lambda row: str([v for k, v in row.items() if k not in inexact]))
                if name in VIEWS
                else rows
            )
        # test_history.py, test_editing.py and test_splits.py fill these views on both databases.
        assert answers[0] or name in ("v_abandoned_points", "v_media", "v_usage", "v_splits"), name
        for ours, theirs in zip(*answers, strict=True):
            close = {
                k: pytest.approx(v, rel=1e-9) for k, v in theirs.items() if isinstance(v, float)
            }
            assert ours == theirs | close, name


@pytest.mark.both_databases
def test_shipped_queries_run_in_the_databases_own_shells(cli, full):
    shell = (
        [program("psql"), "-XAtv", "ON_ERROR_STOP=1", full]
        if "://" in full
        else [program("sqlite3"), "-bail", full]
    )
    for query in shipped():
        sql = cli("sql", "--named", query.name, "--print").out
        printed = subprocess.run(
            shell, input=sql, capture_output=True, text=True, check=True
        ).stdout
        assert len(printed.splitlines()) == len(ask(full, sql))


def test_the_report_of_every_experiment_compiles(cli, full_sqlite, monkeypatch):
    """Every figure is drawn. Other tests turn a drawing into each kind of file."""
    monkeypatch.setattr(export, "converted", lambda svg, suffix: svg.encode())
    for study in STUDIES:
        cli("report", study, "--db", full_sqlite)
    tables = sorted(Path("reports").glob("*/tables/*.tex"))
    assert {f"query-{query.name}" for query in shipped()} <= {file.stem for file in tables}
    compile_latex([file.read_text() for file in tables])


def test_awkward_names_an_empty_cell_and_a_tie_compile(cli, database):
    for seed in (0, 1):
        results = [result(-1e-7 * seed, method=name, metric=AWKWARD[0]) for name in AWKWARD]
        store(database, [*results, result(1.0, method=AWKWARD[0])], seed, study=AWKWARD[-1])
    table = cli("table", AWKWARD[-1], "--format", "latex").out
    assert (table.count(r"\bfseries"), r"&  \\" in table) == (len(AWKWARD), True)
    compile_latex([table, cli("sql", "SELECT method FROM v_results", "--format", "latex").out])
    cli("report", AWKWARD[-1], "--out", "out")
    assert "<b>é" not in Path("out/index.html").read_text()


def test_a_report_repeats_byte_for_byte_until_the_database_changes(cli, db):
    cli("run", "toy", "--seeds", "0,1,2")
    cli("report", "toy")
    first = contents("reports/toy")
    cli("report", "toy", "--out", "again")
    assert {n: d for n, d in contents("again").items() if not n.endswith(".pdf")} == {
        n: d for n, d in first.items() if not n.endswith(".pdf")
    }
    assert [first[f"figures/toy-total.{kind}"][:4] for kind in ("svg", "pdf", "png")] == [
        b"<svg",
        b"%PDF",
        b"\x89PNG",
    ]
    assert not any(link in first["index.html"] for link in (b"src=", b"href=", b"<script"))
    manifest = json.loads(first["manifest.json"])
    (cell,) = manifest["tables"]["toy-total"]["cells"]
    assert (
        cell["runs"]
        == sorted(manifest["runs"])
        == sorted(run for (run,) in ask(db, "SELECT run_id FROM v_runs"))
    )

    cli("report", "toy", "--check")
    Path("again/tables/toy-total.tex").write_text("edited")
    assert (
        cli("report", "toy", "--out", "again", "--check", status=1).out
        == "The table toy-total is stale: toy-total.tex.\n"
    )
    cli("run", "toy", "--seeds", "3")
    assert "toy-total.md, toy-total.csv" in cli("report", "toy", "--check", status=1).out
    assert contents("reports/toy") == first
    assert "is not a report" in cli("report", "toy", "--out", "reports", status=2).err


def test_a_name_with_control_characters_is_drawn_with_a_sign_for_them(cli):
    for method in ("\x1b[31mred", "bell\x07\uffff"):
        seeds([1.0, 2.0], method=method, curves={"loss": [2, 1]})
    done = subprocess.run([*WORLDLAB, "report", "s"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert any("\u241b[31mred" in file.read_text() for file in Path().rglob("*.svg"))


def test_a_figure_says_how_many_values_it_could_not_draw(cli):
    seeds([1, 2, float("inf")])
    cli("report", "s", "--out", "out")
    (figure,) = Path("out/figures").glob("*.svg")
    assert "Not drawn: 1 NaN or infinite value," in figure.read_text()
