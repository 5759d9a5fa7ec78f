"""A study's page, and the commands that pages give for their tables and charts."""

import io
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy

import worldlab
from tests.support.app import Page
from tests.support.pages import CHARTS, PAGES
from tests.support.tracking import seeds, track
from worldlab.dashboard.drawing import export


def is_number(value):
    return isinstance(value, int | float)


def sweep():
    """Curves of env × lr × seed whose value at step t is lr × (t + 1) + seed, or ten times that."""
    for env, scale in (("cart", 1), ("walk", 10)):
        for lr in (1, 2):
            for seed in range(3):
                with worldlab.track("s", {"env": env, "lr": lr}, seed=seed) as run:
                    for step in range(3):
                        run.log({"epoch": 5 * step, "loss": scale * (lr * (step + 1) + seed)})
                    run.result("r", 9 * lr + seed)


@pytest.mark.slow
def test_it_opens_with_a_panel_for_each_task_and_a_band_over_seeds(db):
    sweep()
    page = Page("study?study=s")
    half = scipy.stats.t.ppf(0.975, 2) / np.sqrt(3)
    for index, scale in enumerate((1, 10)):
        drawn = page.marks(f"curve-{index}").sort_values(["label", "step"])
        means = scale * np.array([2, 3, 4, 3, 5, 7])
        assert drawn["value"].tolist() == pytest.approx(means)
        assert drawn["high"].tolist() == pytest.approx(means + scale * half)


@pytest.mark.both_databases
@pytest.mark.slow
def test_the_controls_change_the_curves_and_stand_in_the_link(db):
    sweep()
    page = Page("study?study=s&curve=loss&pool=lr")
    page.choose("Seeds", "lowest to highest").choose("X axis", "epoch")
    for each in (page, Page(page.address)):
        assert not each.app.error, each.app.error[0].value
        drawn = each.marks("curve-0")
        assert drawn["step"].tolist() == [0, 5, 10]
        assert drawn["value"].tolist() == [2.5, 4, 5.5]
    smoothed = Page("study?study=s&curve=loss&smooth=0.5&where=lr=1").marks("curve-0")
    assert smoothed["value"].tolist() == pytest.approx(pd.Series([2, 3, 4]).ewm(alpha=0.5).mean())
    spec, _ = Page("study?study=s&scale=y").chart("curve-0")
    assert {layer["encoding"]["y"]["scale"]["type"] for layer in spec["layer"]} == {"log"}


@pytest.mark.slow
def test_the_setting_that_matters_comes_first(db):
    sweep()
    page = Page("study?study=s&result=r · test")
    titles = [
        page.chart(f"sweep-{index}")[0]["layer"][0]["encoding"]["x"]["title"] for index in (0, 1)
    ]
    assert titles[0].startswith("lr (7") and titles[1] == "env (0%)"


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_long_curve_is_drawn_from_its_outline_with_its_spike(db):
    with worldlab.track("s", seed=0) as run:
        for step in range(30_000):
            run.log({"loss": 99.0 if step == 12_345 else step % 7 + 1.0}, step)
    drawn = pd.concat(Page("study?study=s").chart("curve-0")[1])
    assert len(drawn) < 3000
    assert drawn["step"][drawn["value"] == 99].unique() == pytest.approx([12_345], abs=200)


def test_a_running_seed_is_drawn_and_said_to_be_unfinished(db):
    track(seed=0, curves={"loss": [1, 1]})
    with worldlab.track("s", seed=1) as run:
        run.log({"loss": 3}, 0)
        run.flush()
        page = Page("study?study=s")
        assert 2 in page.marks("curve-0")["value"].tolist() and "1 unfinished run" in page.text()
        assert set(Page("study?study=s&runs=finished").marks("curve-0")["value"]) == {1}


@pytest.mark.slow
def test_a_view_is_saved_listed_not_overwritten_unasked_and_deleted(db):
    sweep()
    page = Page("study?study=s&band=sd")
    page.widget("text_input", "Name of this view").set_value("mine")
    assert "band=sd" in page.click("Save this view").redraw().text("views")
    other = Page("runs")
    other.widget("text_input", "Name of this view").set_value("mine")
    assert other.click("Save this view").app.error and "band=sd" in other.text("views")
    assert "band=sd" not in other.click("Delete it").text("views")


@pytest.mark.parametrize(
    ("address", "key"),
    [
        ("study?study=s&where=lr=2", "results"),
        ("compare?study=s", "comparison"),
        ("tables?study=s&metric=r&columns=env&stat=median&digits=4&where=lr=1", "table"),
    ],
)
@pytest.mark.slow
def test_a_tables_command_and_paper_entry_give_the_same_table(cli, db, address, key):
    sweep()
    page = Page(address)
    command, entry = page.command(key)
    assert cli(*shlex.split(command)[1:], "--format=csv").out == page.download(f"{key}.csv")
    Path("paper.toml").write_text(entry)
    cli("report", "paper.toml", "--out", "out")
    printed, shown = map(
        pd.read_csv, ["out/tables/mine.csv", io.StringIO(page.download(f"{key}.csv"))]
    )
    assert "for :" not in printed.pop("notes")[0]  # a paper's notes are shorter
    pd.testing.assert_frame_equal(printed, shown.drop(columns="notes"))


@pytest.mark.slow
def test_a_charts_command_runs_and_draws_the_values_on_the_page(cli, full_page, monkeypatch):
    monkeypatch.setattr(export, "pictures", lambda *_: {})  # only an export's numbers are read
    checked = set()
    for path in PAGES:
        page = full_page(path)
        keys = {getattr(each, "key", None) for each in page.app.main if hasattr(each, "children")}
        for chart in (
            each for each in CHARTS.get(path, page.charts()) if f"command-{each}" in keys
        ):
            command, entry = page.command(chart)
            options = tomllib.loads(entry)["figures"]["mine"]
            # One page draws every experiment, so a chart of each kind and set of options will do.
            if (form := (options.get("kind"), *sorted(options))) in checked:
                continue
            checked.add(form)
            cli("plot", "--out", "f.svg", *shlex.split(command)[2:])
            sets = worldlab.open().plot(options.pop("studies"), **options).to_dict()["datasets"]
            made = [v for rows in sets.values() for r in rows for v in r.values() if is_number(v)]
            shown = pd.read_csv(page.exported(chart).open("data.csv"))["value"]
            found = [np.isclose(made, value).any() for value in shown.dropna()]
            assert found and all(found), (path, chart)
    assert len(checked) >= 8


def test_runs_open_with_their_names_what_varies_and_their_results(db):
    for lr in (0.1, 0.2):
        seeds([lr * 10], {"lr": lr, "width": 8}, options={"name": f"lr {lr}"})
    shown = Page("runs").table("rows")
    assert list(shown)[:6] == ["run", "name", "seed", "status", "config.lr", "score.loss"]
    seeds([7], {"depth": 1}, study="other", metric="error")
    shown = Page("runs").table("rows")
    assert shown["settings"].tolist() == ["", "lr=0.2", "lr=0.1"]
    assert shown["results"].tolist() == ["error = 7", "loss = 2", "loss = 1"]


def test_the_queue_tells_a_sweeps_runs_apart_filters_and_pages(cli, db):
    Path("s.toml").write_text('experiment = "intervention"\n[sweep]\nunits = [100, 200]')
    cli("submit", "s.toml", "--seeds", "0,1,2,3,4,5,6,7,8,9")
    page = Page("queue")
    first = page.table("rows")
    assert set(first["settings"]) == {"units=100", "units=200"}
    second = page.click("Next").table("rows")
    assert len({*first["run"], *second["run"]}) == 20 > len(first)
    assert len(Page("queue?where=units > 150 and seed < 3").table("rows")) == 3


@pytest.mark.slow
def test_the_filter_takes_the_place_of_the_headlines(full):
    shown = pd.read_csv(
        io.StringIO(Page("study?study=open-loop&where=level=2").download("results.csv"))
    )
    stored = worldlab.open().table("open-loop", "nmse", where="level = 2 and condition =").frame
    assert shown["value"].tolist() == pytest.approx(stored["value"].tolist())


@pytest.mark.slow
def test_a_curve_that_a_failed_attempt_rewrote_is_drawn_as_it_finished(db):
    runs = [track(seed=seed, curves={"loss": [3, 2, 1]}) for seed in (0, 1)]
    (again := worldlab.track(resume=runs[1])).log({"loss": 5}, 1)
    again.finish("failed")
    assert "archive it" not in Page("study?study=s").text()
    assert worldlab.open().curves("s").value.tolist() == [3, 2, 1] * 2
    assert Page(f"compare?run={runs[0]}&run={runs[1]}").marks("curves").value.max() == 3
    assert "attempt 2, not counted" in Page(f"run?id={runs[1]}").marks("curve-0").to_csv()
