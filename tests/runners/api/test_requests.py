"""An option is declared once, and is then the same at every door."""

import inspect
import shlex
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import worldlab
from tests.support.app import Page
from tests.support.tracking import script, seeds
from worldlab.core.analysis.requests import spelling
from worldlab.core.analysis.requests.plot import PlotRequest
from worldlab.core.analysis.requests.table import TableRequest
from worldlab.core.basics.errors import InputError
from worldlab.dashboard.components import address
from worldlab.dashboard.drawing import build
from worldlab.db import questions
from worldlab.runners.cli import app

# Loads the table's request from its source with one more line, as if someone had edited it.
EDITED = """
import importlib.util, sys
spec = importlib.util.find_spec("worldlab.core.analysis.requests.table")
sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
line = '    row_gap: int = option(0, "Room between rows.", "N")\\n'
exec(open(spec.origin).read().replace("    digits:", line + "    digits:"), vars(module))
from tests.runners.api.test_requests import use_the_new_option
use_the_new_option()
"""


def use_the_new_option():
    gaps, table = [], questions.table
    questions.table = lambda *given: gaps.append(given[1].row_gap) or table(*given)
    lab, run = worldlab.open(), CliRunner().invoke

    lab.table("s", row_gap=1)
    assert "row_gap" in inspect.signature(lab.table).parameters
    assert "row_gap: Room between rows." in lab.table.__doc__
    run(app, ["table", "s", "--row-gap=2"])
    assert "Room between rows." in run(app, ["table", "--help"]).stdout
    Path("p.toml").write_text("[tables.t]\nstudies = 's'\nrow_gap = 3")
    run(app, ["report", "p.toml"])
    page = Page("tables?study=s&row_gap=4")
    page.widget("text_input", "Row gap").set_value("5")
    command, entry = page.redraw().command("table")
    assert "--row-gap 5" in command and "row_gap = 5" in entry and "row_gap=5" in page.address
    assert gaps == [1, 2, 3, 4, 5]


@pytest.mark.slow
def test_a_field_added_to_the_request_is_an_option_everywhere():
    seeds([1, 2])
    root = Path(sys.modules["tests"].__file__).parents[1]
    done = script(EDITED, PYTHONPATH=str(root))
    assert done.returncode == 0, done.stderr


AWKWARD = {"studies": ["-s", "t u"], "metric": ["a,b", "-c"], "names": {"x=1": "it's", "y": "-z"}}
AWKWARD |= {"where": ['m="a b"', "lr < 1"], "order": ["b", 2], "over": ["env", "task"]}


@pytest.mark.parametrize(
    "asked",
    [
        TableRequest(**AWKWARD, stat=["iqm", "mean"], decimals={"a,b": 0}, better="lower"),
        TableRequest(studies="s", percent=["a"], decimals=0, second_best=True, caption="-\\"),
        PlotRequest(**AWKWARD, reference=(-1, "-low"), xlim=(-2, 1e-9), note=False, width="3in"),
    ],
)
def test_a_request_that_is_spelt_out_reads_back_the_same(db, cli, monkeypatch, asked):
    def stop(connection, request):
        raise InputError(str(request == asked))

    monkeypatch.setattr(questions, "table", stop)
    monkeypatch.setattr(build, "drawing", stop)
    assert cli(*shlex.split(spelling.command(asked))[1:], status=2).err == "Error: True\n"
    (section,) = tomllib.loads(spelling.entry(asked)).values()
    assert type(asked)(**section["mine"]) == asked


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"digit": 2}, "did you mean 'digits'"),
        ({"digits": 2.5}, "digits is a whole number"),
        ({"rows": 3}, "rows must be text"),
        ({"arrows": "no"}, "true or false"),
        ({"better": {"loss": "less"}}, "Unknown better 'less'"),
        ({"stat": []}, "at least one statistic"),
    ],
)
def test_a_wrong_option_gets_a_sentence(db, options, cause):
    with pytest.raises(InputError, match=cause):
        worldlab.open().table("s", **options)


def test_the_tables_page_reads_no_file_that_an_address_names(db):
    seeds([1, 2], {"game": "Pong"})
    Path("scores.csv").write_text(scores := "game,low,high\nPong,0,100")
    asked = partial(address.of, "tables", study="s", over="game", decimals="3")
    assert "0.015" in Page(asked(normalise=scores)).text("table")
    assert "0.015" not in Page(asked(normalise=str(Path("scores.csv").resolve()))).text()
