"""The report card at a glance, its figure and its table, and the pages around an evaluation."""

import re
from pathlib import Path

import numpy as np
import pytest

import worldlab
from tests.runners.api.test_training_runs import LAST, OF, train
from tests.support import oscillator
from tests.support.app import Page
from tests.support.oscillator import Copies, Exact
from tests.support.programs import pdflatex

pytestmark = pytest.mark.slow

ON_DATA = {"learned.updates": 0, "windows": 30, "permanence.context": 99}


class Off(Exact):
    def __init__(self, by):
        self.by = by

    def predict(self, data):
        return super().predict(data) + self.by


def cells(page):
    """What the chart says of each cell, by its row."""
    (frame,) = (each for each in page.chart("card")[1] if "link" in each)
    return frame.set_index("row")


def test_a_cell_has_a_verdict_and_a_mark_against_its_baseline_in_every_form(cli):
    models = {"near & <b>": Off(0.05), "copies": Copies(), "lost": Off(np.nan)}
    observed, actions = oscillator.arrays()
    noisy = observed + 0.1 * np.random.default_rng(0).normal(size=observed.shape)
    data = worldlab.Episodes(noisy, actions, splits={"test": range(6)}, name="noisy")
    worldlab.evaluate("all", models, data=data, config=ON_DATA, study="s")
    lab = worldlab.open()
    tidy = lab.card("s").query("test == 'open-loop'").set_index("model")

    drawn = cells(page := Page("report-card"))
    assert set(drawn.test) == {"open-loop"} and drawn.verdict.to_dict() == tidy.verdict.to_dict()
    expected = (np.log10(tidy.baseline_value / tidy.value) / 2).fillna(-1).clip(-1, 1)
    assert drawn.lead.to_dict() == pytest.approx(expected.to_dict())
    assert -1 < drawn.lead["near & <b>"] < 0
    assert "probe for near & <b>, lost, not measured: Expected the model" in page.text("card-notes")
    evidence = Page(drawn.link["copies"]).text("evidence")
    assert "copies uses its actions" in evidence and "Reads actions" in evidence

    table = lab.table("s", card=True, order=["lost"], names={"open-loop": "Rollout"})
    assert list(table.frame.method) == ["lost", "near & <b>", "copies", "baseline"]
    assert list(table.frame.value[2:]) == [tidy.value["copies"], tidy.baseline_value["copies"]]
    assert "| copies | ✗ 1 |" in table.to_markdown() and "Rollout: nmse (h" in table.to_markdown()

    # The page's own entries make the paper.
    figure, sheet = (page.command(key)[1] for key in ("card", "card-table"))
    Path("paper.toml").write_text(f"{figure}\n{sheet}\ncaption = 'Card'\n")
    cli("report", "paper.toml")
    picture = Path("generated/figures/mine.svg").read_text()
    assert "near &amp; &lt;b&gt;" in picture and "linear.</text>" in picture
    assert "Overfull" not in pdflatex(Path("generated/tables/mine.tex").read_text())
    assert "does not take --metric" in cli("table", "s", "--card", "--metric=nmse", status=2).err


def test_runs_and_compare_open_on_the_cards_result_of_each_model():
    models = {"near": Off(0.05), "far": Off(0.5)}
    data = oscillator.episodes()
    worldlab.evaluate("all", models, data=data, config=ON_DATA, study="s", seeds=[0, 1])
    card = worldlab.open().card("s").query("test == 'open-loop'").set_index("model")

    def said(address):
        results = Page(address).app.dataframe[0].value.results.dropna()
        found = (re.match(r"nmse \(horizon=16\) = (\S+)", each) for each in results)
        return sorted(float(each[1]) for each in found if each)

    assert said("runs?group=true") == pytest.approx(sorted(card.value), rel=0.01)
    for address in ("runs", "runs?experiment=open-loop"):
        seeds = np.reshape(said(address), (2, 2))
        assert seeds.mean(axis=1) == pytest.approx(sorted(card.value), rel=0.001)
        assert (seeds[:, 0] < seeds[:, 1]).all()

    page = Page("compare?study=s")
    assert page.chosen("Metric") == "nmse · test · horizon=16"
    assert (page.chosen("A"), page.chosen("B")) == ("near", "far")
    assert "linear (beside far)" in page.widget("selectbox", "A").options


def test_a_score_that_is_near_its_baselines_is_drawn_near_it():
    class Blurred(Exact):
        def encode(self, data):
            return np.round(data["observations"], 1)

    worldlab.evaluate("all", Blurred(), data=oscillator.episodes(), config=ON_DATA, seeds=[0])
    probe = worldlab.open().card("all").set_index("test").loc["probe"]
    lead = cells(Page("report-card")).set_index("test").lead["probe"]
    assert lead == pytest.approx(probe.value / probe.baseline_value - 1) and -0.1 < lead < 0


def test_compare_says_when_another_model_had_another_budget():
    models = {"a": Off(0.1), "b": Off(0.2), "c": Off(0.3)}
    for model, updates in zip(models.values(), (5, 5, 50), strict=True):
        model.train_updates = updates
    config = {"learned.updates": 0, "windows": 30}
    worldlab.evaluate("open-loop", models, data=oscillator.episodes(), config=config, seeds=[0])
    said = Page("compare").text("fairness")
    assert "Among all 3 configs, these differ: updates." in said


def test_a_card_that_is_being_made_says_so_and_an_archived_test_that_it_is_archived(cli):
    seen = []

    class Looks(Exact):
        def predict(self, data):
            if len(data["actions"]) > 10 and not seen:  # past the rehearsal
                seen.append(worldlab.open().card("all").set_index("test"))
            return super().predict(data)

    config = {"learned.updates": 0, "windows": 30}
    worldlab.evaluate("all", Looks(), data=oscillator.episodes(), config=config, seeds=[0])
    assert set(seen[0].verdict[["open-loop", "permanence"]]) == {"not finished"}
    assert seen[0].notes["permanence"] == "Its runs have not begun."
    cli("archive", *worldlab.open().runs(experiment="permanence").run_id)
    assert "permanence, not measured: Its runs are archived" in cli("card", "all").out


def test_a_training_run_shows_its_evaluations_which_lead_back_to_it_and_to_their_weights(cli):
    run, _ = train()
    cli("run", "open-loop", *OF, LAST, "--set=model.step=2")
    table = Page(f"run?id={run.id}").text("evaluations")
    own = run.results.query(
        "method == 'Net' and metric == 'nmse' and condition == '' and level == 3"
    )
    assert float(re.search(r"nmse \(horizon=3\): Net (\S+),", table)[1]) == pytest.approx(
        own.value.item(), rel=0.01
    )
    held, saved = (Page(link) for link in re.findall(r"\]\((run\?.*?)\)", table))
    assert "the model as the script held it" in held.text("evaluated")
    assert "last.pt, step 2, from" in saved.text("evaluated")
    assert f"(run?id={run.id})" in saved.text("evaluated")
    cli("download", run.id, "early", "--name=last.pt", "--step=2")
    assert saved.download("last.pt") == Path("early/last.pt").read_bytes()


def test_a_datasets_page_shows_its_splits():
    worldlab.add_data(oscillator.episodes(name="drawn"))
    assert "worldlab data split -- drawn" in Page("datasets").text()
    worldlab.add_data(oscillator.episodes(splits={"test": [0, 1], "test-dark": [5]}))
    splits = Page("datasets?dataset=oscillator").table("splits").set_index("split")
    assert splits.episodes.to_dict() == {"train": 17, "test": 2, "test-dark": 1}
    assert splits.members["test"] == "0000, 0001" and splits.share["train"] == "85%"
