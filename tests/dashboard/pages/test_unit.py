"""A click on a unit's mark opens that episode, seed and number."""

import numpy as np
import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from worldlab.core.basics.formats import rounded
from worldlab.core.harness import rollouts

pytestmark = pytest.mark.slow


def marks_of(page, title):
    return page.marks(page.charts(title)[0])


def stored(seed, study):
    (run,) = worldlab.open().runs(study, where=f"seed = {seed}").run_id
    return worldlab.Bundle.from_bytes(worldlab.open().artifact(run, "rollouts.safetensors"))


def curves(page):
    """Each series of the first chart of a rollout."""
    return {name: own["y"].to_numpy() for name, own in page.marks("plot-0-0").groupby("series")}


def test_the_worst_episode_has_its_prediction_though_few_rollouts_are_kept(monkeypatch):
    monkeypatch.setattr(rollouts, "_MOST_VALUES", 0)
    monkeypatch.setattr(rollouts, "_LEAST_EXAMPLES", 1)
    monkeypatch.setattr(rollouts, "_MOST_EXTREMES", 4)
    config = {"learned": {"updates": 0}, "horizon": 3}
    data = oscillator.episodes(oscillator.drawn, count=100, steps=5)
    worldlab.evaluate("open-loop", oscillator.Copies(), data=data, seeds=[0, 1], config=config)
    marks = marks_of(Page("open-loop"), "Each episode").query("method == 'Copies'")
    for _, own in marks.groupby("seed"):
        worst = own.loc[own["value"].idxmax()]
        page = Page(worst["link"])
        assert rounded(worst["value"]) in page.text("number")
        drawn = curves(page)
        assert set(drawn) == {"true", "Copies"}
        true = oscillator.arrays(100, 5)[0][int(worst["unit"]), :, 1]
        assert drawn["true"] == pytest.approx(true)

    worst = marks.loc[marks["value"].idxmax()]
    page = Page(worst["link"].partition("&unit=")[0])
    assert rounded(worst["value"]) in page.text("number") and page.chosen("Seed") == worst["seed"]
    kept = {name[:4] for name in stored(worst["seed"], "open-loop").labels["examples"]}
    other = marks[(marks["seed"] == worst["seed"]) & ~marks["unit"].isin(kept)].iloc[0]
    assert "not of this one" in Page(other["link"]).text()


@pytest.mark.parametrize("path", ["open-loop", "permanence"])
def test_in_an_environment_a_mark_opens_its_own_seeds_episode(full_page, path):
    marks = marks_of(full_page(path), "Each episode").query("method == 'linear'")
    truths = []
    for _, mark in marks.loc[marks.groupby("seed")["value"].idxmax()].iterrows():
        page = Page(mark["link"])
        assert rounded(mark["value"]) in page.text("number")
        assert {s for layer in page.chart("results")[1] for s in layer.get("seed", ())} == {
            mark["seed"]
        }
        kept = stored(mark["seed"], path)
        at = [name.partition(",")[0] for name in kept.labels["examples"]].index(mark["unit"])
        truths.append(true := kept.arrays[min(k for k in kept.arrays if k.endswith("/true"))][at])
        assert curves(page)["true"] == pytest.approx(true[np.isfinite(true)])
    assert len(truths) == 2


def test_a_mark_of_one_regime_opens_that_regimes_rollout(full_page):
    found = {}
    for regime, query in (("elastic", ""), ("damped", "?regime=damped")):
        marks = marks_of(full_page(f"constraints{query}"), "Signed energy residuals")
        page = Page(marks.query("method == 'linear-free'").iloc[0]["link"])
        assert f"signed_energy_residual ({regime})" in page.text("number")
        assert f", {regime}." in page.text()
        found[regime] = curves(page)["true"]
    assert not np.allclose(found["elastic"], found["damped"])


def test_the_worst_trial_of_planning_has_its_path(full_page):
    page = full_page("planning")
    page = Page(page.marks(page.charts("Each trial")[0])["link"][0].partition("&unit=")[0])
    assert "goal" in curves(page) and page.chosen("Method") in curves(page)
    assert not page.app.warning
