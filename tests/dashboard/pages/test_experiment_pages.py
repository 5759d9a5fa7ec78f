"""What an experiment's page opens on, and whose numbers it shows."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.app import Page
from tests.support.data import ask, result, store
from tests.support.pages import EXPERIMENT_OF
from worldlab.core.experiments import registry
from worldlab.core.worlds.elastoplastic import System, integrate

EXAMPLES = Path(__file__).parents[3] / "examples"
RESPONDS = """
class Mine:
    predicts, trained_on = "state", "elsewhere"
    def predict(self, data):
        return {} * data["actions"][:, -1:, [0, 1, 0, 1]]
"""


@pytest.mark.slow
def test_each_opens_with_its_question_and_this_studys_answer(full, full_page):
    for path, name in EXPERIMENT_OF.items():
        question, _, answer = full_page(path).text("opening").partition("\n")
        assert question == f"**{registry.load(name).question}**"
        assert answer.startswith("In this study, ") or not registry.load(name).claims, path
    ((gap,),) = ask(
        full,
        "SELECT mean FROM v_seed_summary "
        "WHERE metric = 'gap' AND condition = '' AND method = 'cross-sensor'",
    )
    said = re.search(r"gap, ([\d.]+)", full_page("sensors").text("opening"))[1]
    assert float(said) == pytest.approx(gap, rel=0.01)


@pytest.mark.slow
def test_after_a_model_is_edited_its_page_opens_on_the_new_one(cli):
    for slope in ("0.1", "-5.25"):
        Path("mine.py").write_text(RESPONDS.format(slope))
        sys.modules.pop("mine", None)
        cli("run", "intervention", "--set", "units=2000", "--set", "model=mine:Mine")
    page = Page("intervention")
    assert "fails" in page.text("opening")
    newer, older = page.widget("selectbox", "Config").options
    assert all(re.match(r"Mine · .*\d{4}-\d\d-\d\d \d\d:\d\d UTC", each) for each in (newer, older))
    assert "holds" in page.choose("Config", older).text("opening")


def test_a_sweep_opens_on_its_first_config(cli, db):
    Path("s.toml").write_text('experiment = "intervention"\n[sweep]\nunits = [300, 100, 200]')
    cli("submit", "s.toml")
    assert Page("intervention").chosen("Config").startswith("units=300")


@pytest.mark.slow
def test_sensors_draws_the_chosen_compiler_and_names_it(cli):
    shutil.copy(EXAMPLES / "compiler.py", ".")
    settings = "resamples=100 synthetic.surfaces=30 model=compiler:Nearest model.train=true"
    cli("run", "sensor-consistency", *(f"--set={each}" for each in settings.split()))
    page = Page("sensors?panels=AB")
    for option, method in (("Nearest", "Nearest"), ("built-in", "cross-sensor")):
        assert page.chosen("Compiler") == option and re.search(f"By (the )?{option}", page.text())
        stored = dict(
            ask(
                "worldlab.db",
                "SELECT unit, value FROM v_unit_results "
                f"WHERE metric = 'same_distance' AND condition = 'AB' AND method = '{method}'",
            )
        )
        drawn = page.marks("plot-0-0").query("metric == 'same_distance'")
        assert dict(zip(drawn["unit"], drawn["value"], strict=True)) == pytest.approx(stored)
        said = float(page.text().partition("over all queries: ")[2].split()[0])
        assert said == pytest.approx(stored[page.chosen("Entity")], rel=0.01)
        page.choose("Compiler", "built-in")


def test_a_method_that_diverges_leaves_the_others_readable(database):
    values = {"a": 0.1, "b": 0.2, "wild": 1e9}
    store(database, [result(value, method=name) for name, value in values.items()])
    spec, _ = Page("toy").chart("plot-0-0")
    scale = spec["layer"][0]["encoding"]["x"]["scale"]
    assert scale["type"] == "symlog" and scale["constant"] < 0.1


@pytest.mark.slow
def test_an_export_says_which_study_seed_and_entity_it_shows(full):
    page = Page("sensors?seed=1&panels=BA")
    svg = page.exported("plot-1-0").read("chart.svg").decode()
    words = " ".join(re.sub(r"<[^>]*>", " ", svg).split())
    said = ["study: sensor-consistency", "seed: 1", "panels: audio on B", "entity: surface-"]
    assert all(each in words for each in said)


@pytest.mark.slow
def test_a_saved_link_to_a_regime_shows_that_regime_alone(full_page):
    page = full_page("constraints?regime=damped")
    assert page.chosen("Condition") == "damped"
    assert full_page("constraints").chosen("Condition") == "elastic"
    commands = [page.command(chart)[0] for chart in page.charts("But is it right?")]
    assert len(commands) > 1 and all("damped" in each and "lossy" not in each for each in commands)


def rests(query):
    text = Page(f"action-orders?{query}").text()
    return [float(each) for each in re.findall(r"Comes to rest at x = (\S+)", text)]


def test_the_simulator_opens_where_order_plainly_matters():
    first, second = rests("")
    assert first < 0 and second - first > 0.5
    assert "letters A, B and R" in Page("action-orders?first=AX").text()


@pytest.mark.parametrize("entity", [(6, 0.2, 0.2), (1, 0.2, 0.2), (1, 4, 4), (20, 0.2, 4)])
@pytest.mark.slow
def test_the_simulator_reads_the_rest_position_once_the_mass_has_settled(entity):
    forces = np.pad(System().forces("AB"), (0, 600))
    (states,) = integrate(np.array([entity], float), forces, 0.005, 40)
    assert rests("k={}&c={}&fy={}".format(*entity))[0] == pytest.approx(states[-1, 0], abs=1e-3)
