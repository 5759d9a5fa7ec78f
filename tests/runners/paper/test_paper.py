import json
import re
import runpy
import shutil
from pathlib import Path

import pytest

import worldlab
from tests.support.manual import ROOT
from tests.support.programs import compile_latex
from tests.support.tracking import seeds, track

PAPER = """
studies = "s"
[names]
a = "A & co"
[tables.main]
caption = "Loss."
[tables.only-b]
where = "method = b"
[queries.count]
sql = "SELECT method, avg(value) AS mean FROM v_results WHERE method = :m GROUP BY method"
params = { m = "a" }
decimals = 2
[numbers.A]
where = { method = "a" }
show = "full"
spread = "sd"
decimals = 1
[numbers.B]
where = "method = b"
percent = true
[numbers.Gain]
compare = ["a", "b"]
decimals = 2
[numbers.Methods]
sql = "SELECT count(DISTINCT method) FROM v_results"
"""


@pytest.fixture
def runs():
    Path("paper.toml").write_text(PAPER)
    return lambda: [
        *seeds([1, 2, 6], {"model": "a"}, method="a"),
        *seeds([4, 5, 6], {"model": "b"}, method="b"),
    ]


def stale(cli):
    return re.findall(r"^The \w+ (\S+)", cli("report", "paper.toml", "--check", status=1).out, re.M)


@pytest.mark.slow
def test_a_paper_file_gives_tables_queries_macros_and_a_manifest(db, cli, runs):
    ids = runs()
    cli("report", "paper.toml")
    assert Path("generated/numbers.tex").read_text().splitlines()[1:] == [
        r"\newcommand{\A}{\mbox{3.0 $\pm$ 2.6}}",
        r"\newcommand{\B}{\mbox{500}}",
        r"\newcommand{\Gain}{\mbox{$-$2.00}}",
        r"\newcommand{\Methods}{\mbox{2}}",
    ]
    assert r"A \& co & 3.00 \\" in Path("generated/queries/count.tex").read_text()
    table = Path("generated/tables/main.tex").read_text()
    assert r"A \& co" in table and r"\label{tab:main}" in table
    manifest = json.loads(Path("generated/manifest.json").read_text())
    assert manifest["numbers"]["A"]["runs"] == sorted(ids[:3]) and set(manifest["runs"]) == set(ids)
    assert "matches the database" in cli("report", "paper.toml", "--check").out

    cli("archive", ids[2])
    assert stale(cli) == ["main", "count", "A", "Gain"]
    said = cli("report", "paper.toml", "--check", status=1).out
    assert "The number A is stale: it was 3.0 ± 2.6, and is now 1.5 ± 0.7." in said
    cli("archive", *ids[:2])
    assert (
        "The number A can no longer be made" in cli("report", "paper.toml", "--check", status=1).out
    )


@pytest.mark.slow
def test_a_hand_edit_or_a_changed_paper_file_is_stale_and_other_line_ends_are_not(cli, runs):
    runs()
    cli("report", "paper.toml")
    for file in Path("generated").rglob("*.tex"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    cli("report", "paper.toml", "--check")
    numbers = Path("generated/numbers.tex")
    numbers.write_text(numbers.read_text().replace("500", "400"))
    Path("generated/queries/count.md").unlink()
    Path("paper.toml").write_text(PAPER.replace("only-b", "just-b"))
    assert stale(cli) == ["just-b", "count", "B", "only-b"]
    cli("report", "paper.toml")
    assert not list(Path("generated").rglob("only-b*"))


@pytest.mark.slow
def test_paths_are_relative_to_the_paper_file_and_no_other_folder_is_written_over(cli, runs):
    runs()
    Path("sub/mine").mkdir(parents=True)
    Path("sub/mine/numbers.tex").write_text("mine")
    Path("sub/p.toml").write_text(f"out = 'mine'\n{PAPER}")
    assert "is not a report" in cli("report", "sub/p.toml", status=2).err
    assert Path("sub/mine/numbers.tex").read_text() == "mine"
    cli("report", "paper.toml")
    assert "report of 'paper.toml'" in cli("report", "s", "--out=generated", status=2).err


def test_a_number_that_rests_on_a_failed_seed_warns(cli, runs):
    runs()
    track(config={"model": "b"}, seed=9, status="failed")
    with pytest.warns(UserWarning, match=r"1 seed failed \(9\)") as caught:
        cli("report", "paper.toml")
    ours = [str(each.message) for each in caught if each.category is not ResourceWarning]
    assert {text.split(":")[0] for text in ours} == {"B, Gain"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("[numbers.Top1]", "[numbers.Top1]: A LaTeX macro has only letters"),
        ("[numbers.X]", "[numbers.X]: That is 2 numbers"),
        ("[numbers.X]\nsql = 'SELECT NULL'", "gave NULL"),
        ("[numbers.X]\nsql = 'SELECT 1, 2'", "Expected one value"),
        ("[numbers.X]\nsql = 'SELECT 1'\nmetric = 'loss'", "'metric' does not go with"),
        ("[numbers.X]\nwhere = 'method = a'\nshow = 'p'", "has no p to show"),
        ("[tables.'../x']", "A name has up to 80"),
        ("[tables.MAIN]", "but for its case"),
        ("[tables.x]\ndecimal = 1", "decimals"),
        ("[tables.x]\nmetric = 'los'", "[tables.x]"),
        ("[queries.x]\nsql = 'DELETE FROM runs'", "[queries.x]"),
        ("[figure.x]", "figures"),
    ],
)
def test_a_mistake_names_its_entry_and_nothing_is_written(cli, runs, entry, cause):
    runs()
    Path("paper.toml").write_text(PAPER + entry)
    error = cli("report", "paper.toml", status=2).err
    assert "paper.toml" in error and cause in error and not Path("generated").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_example_paper_compiles_and_archiving_a_run_names_just_what_changed(cli):
    for name in ("train.py", "paper.toml", "paper.tex"):
        shutil.copy(ROOT / "examples/paper" / name, name)
    runpy.run_path("train.py", run_name="__main__")
    cli("report", "paper.toml")
    cli("report", "paper.toml", "--check")
    log = [compile_latex("paper.tex") for _ in range(2)][-1]
    assert "(2 pages" in log and "Overfull" not in log and "undefined" not in log

    (run,) = worldlab.open().runs(where="env = duffing and model = fourier and seed = 0").run_id
    cli("archive", run)
    assert stale(cli) == ["success", "aggregate", "curves", "profile", "Runs", "FourierIQM"]


@pytest.mark.slow
def test_a_dotted_setting_needs_no_quotes(cli):
    for rate in (0.1, 0.2):
        seeds([rate], {"optim": {"lr": rate}})
    entries = "[tables.t]\n[numbers.X]\nwhere = { optim.lr = 0.2 }"
    Path("paper.toml").write_text(f"studies = 's'\n[names]\noptim.lr = 'Rate'\n{entries}")
    cli("report", "paper.toml")
    assert "| Rate |" in Path("generated/tables/t.md").read_text()
    assert "{0.200}" in Path("generated/numbers.tex").read_text()
