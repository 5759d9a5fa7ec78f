"""Methods on several tasks: what is ranked against what, and how it is printed."""

import re
import shlex
from pathlib import Path

import pytest

import worldlab
from tests.support.app import Page
from tests.support.programs import pdflatex
from tests.support.tracking import seeds

GAMES = {"Pong": 1, "Breakout": 10, "Seaquest": 100, "Qbert": 1000}
METHODS = {"DreamerV3": 4, "IRIS": 2, "SimPLe": 1, "TWM": 3}


@pytest.fixture
def lab(cli):
    rows = (
        f"{method},{game},{seed},{size * (skill + seed / 7)}"
        for method, skill in METHODS.items()
        for game, size in GAMES.items()
        for seed in range(3)
    )
    Path("scores.csv").write_text("\n".join(["algo,game,seed,score", *rows]))
    cli(
        "import",
        "csv",
        "scores.csv",
        *[
            "--study",
            "atari",
            "--seed",
            "seed",
            "--setting",
            "algo",
            "--setting",
            "game",
            "--metric",
            "score",
        ],
    )
    return worldlab.open()


@pytest.mark.parametrize("layout", [{}, {"rows": "algo", "columns": "game"}])
def test_each_game_has_its_own_best(lab, layout):
    table = lab.table("atari", better="higher", **layout)
    best = table.frame.query("best")
    assert sorted(zip(best["algo"], best["game"], strict=True)) == [
        ("DreamerV3", game) for game in sorted(GAMES)
    ]
    assert "method" not in table.to_markdown()


def test_what_a_model_was_trained_on_is_no_task():
    for name, value in (("small", 2), ("large", 1)):
        seeds([value], {"pretrain": {"dataset": name}})
    assert worldlab.open().table("s").frame["best"].sum() == 1


@pytest.mark.slow
def test_nothing_does_better_across_tasks(cli):
    seeds([500, 480, 490], {"env": "CartPole"}, better="higher")
    seeds([-200, -150, -170], {"env": "Pendulum"}, better="higher")
    for said in (cli("compare", "env=CartPole", "env=Pendulum").out, Page("compare").text()):
        assert "Tasks differ: env is CartPole against Pendulum" in said
        assert not any(each in said for each in ("did better", "P(A better)", "★"))


def test_one_pair_is_no_test():
    seeds([1], {"lr": 1}), seeds([2], {"lr": 2})
    assert worldlab.open().compare("lr=1", "lr=2").notes[0] == "Paired by seed."


@pytest.mark.slow
@pytest.mark.parametrize(
    "asked",
    [
        {"over": "game", "stat": "all"},
        {"over": "game", "stat": "all", "caption": "Atari"},
        {"rows": "algo", "columns": "game"},
    ],
)
def test_a_table_of_four_by_four_fits_the_page_and_its_advice_is_not_typeset(lab, asked):
    table = lab.table("atari", **asked)
    latex = table.to_latex()
    assert "Overfull" not in pdflatex(f"\\noindent {latex}")
    printed = re.sub(r"(?m)^%.*", "", latex)
    assert "run.budget" in latex and not re.search(r"--|run\.budget|Never recorded", printed)
    assert re.search(r"over (12 runs on 4 tasks|3 seeds)", printed)
    assert printed.count("{[}") == 1 + table.frame["low"].notna().sum()


@pytest.mark.slow
def test_a_curve_with_no_method_is_that_of_its_scripts_only_one():
    for lr in (1, 2):
        with worldlab.track("s", {"lr": lr}, seed=0) as run:
            run.budget("mine", reads=["audio"], updates=100)
            run.log({"loss": lr})
            run.result("nmse", lr / 10, method="mine", better="lower")
    page = Page("study")
    shown = page.table("results")
    assert shown.shape == (2, 4) and (shown != "").all(axis=None)
    (note,) = (line for line in page.text().splitlines() if "Never recorded" in line)
    assert "updates" not in note and "read at test time" not in note

    with worldlab.track("two") as run:
        run.log({"loss": 1})
        run.result("nmse", 1, method="mine"), run.result("nmse", 2, method="theirs")
    assert worldlab.open().table("two", "last(loss)").frame["method"].tolist() == [""]


@pytest.mark.slow
def test_the_table_builder_normalises_as_its_command_does(lab, cli):
    page = Page("tables?over=game&stat=iqm&caption=Atari")
    assert "use the table builder's “Normalise”" in page.text()
    scores = "game\tlow\thigh\n" + "".join(f"{g}\t0\t{4 * size}\n" for g, size in GAMES.items())
    page.app.text_area[0].set_value(scores.replace("Pong", "Ping"))
    assert "reference.csv has no low and high for game = Pong" in page.redraw().app.error[
        0
    ].value.replace("\\", "")
    assert "--" not in page.app.error[0].value.replace("\\", "")
    page.app.text_area[0].set_value(scores)
    page = Page(page.redraw().address)
    assert page.table("table").iloc[0, 1].startswith(f"{(4 + 1 / 7) / 4:.2f}")
    Path("reference.csv").write_text(page.download("reference.csv"))
    printed = cli(*shlex.split(page.command("table")[0])[1:], "--format", "latex").out
    assert printed == page.download("table.tex") and r"\caption{Atari}" in printed
