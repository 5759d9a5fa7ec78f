"""What each page says and draws, on both databases, without a browser."""

import math
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import worldlab
from tests.support import oidc
from tests.support.app import Page
from tests.support.data import ask, result, store
from tests.support.pages import CHARTS, EXPERIMENT_OF, PAGES
from tests.support.tracking import seeds
from worldlab import Bundle, CurvePoint
from worldlab.dashboard.drawing import declared
from worldlab.db.engine.migrate import open_existing
from worldlab.db.questions import reviews

# For each chart of seeds, the rows of v_results that it must draw, and no others.
SEED_CHARTS = {
    ("sensors", "Accuracy"): "metric = 'nmmse'",
    ("action-orders", "Error on unseen orders"): "metric = 'nmse' AND condition <> ''",
    ("action-orders", "Error on fitted orders"): "metric = 'nmse' AND split = 'fit'",
    ("fusion", "Error by sensor and belief family"): "metric = 'nmse' AND split = 'test' "
    "AND condition = ''",
}


@pytest.mark.slow
@pytest.mark.both_databases
def test_every_chart_draws_the_numbers_that_the_views_give(full, full_page, db_kind):
    # All experiments' pages ask the same queries, so PostgreSQL answers those of a few.
    paths = PAGES if db_kind == "sqlite" else [*CHARTS, *(path for path, _ in SEED_CHARTS)]
    pages = {path: full_page(path) for path in paths}
    for path, page in pages.items():
        assert not page.app.error, path
        charts = CHARTS[path] if path in CHARTS else page.charts()
        assert all(len(page.marks(chart)) for chart in charts) and (charts or path in CHARTS), path
    for (path, title), rows in SEED_CHARTS.items():
        where = f"WHERE experiment = '{EXPERIMENT_OF[path]}' AND {rows}"
        _, (marks, means, *_) = pages[path].chart(*pages[path].charts(title))
        for drawn, query in ((marks, "value FROM v_results"), (means, "mean FROM v_seed_summary")):
            stored = sorted(value for (value,) in ask(full, f"SELECT {query} {where}"))
            assert sorted(drawn["value"]) == pytest.approx(stored), (path, title)
    assert list(pages["fusion"].marks("plot-0-0")["text"]).count("blind") == 2
    gap = "SELECT mean FROM v_seed_summary WHERE metric = 'gap' AND condition = '' AND method = "
    shown = float(pages["sensors"].app.metric[0].value.split()[0])
    assert [(pytest.approx(shown, rel=0.01),)] == ask(full, f"{gap} 'cross-sensor'")


@pytest.mark.slow
def test_a_report_has_every_plot_that_a_page_has(full_page):
    with closing(open_existing()) as database, database.read() as connection:
        for path, name in EXPERIMENT_OF.items():
            (review,) = reviews(connection, name)
            printed = {scene.index for scene, _ in declared.figures(connection, review)}
            assert printed == {int(key.split("-")[1]) for key in full_page(path).charts()}, path


@pytest.mark.slow
def test_overview_a_study_and_a_run_link_to_their_neighbours(full_page):
    for path, targets in {
        "overview": ["study", "runs"],
        "study": ["tables", "compare"],
        "run": ["study"],
    }.items():
        assert all(f"]({target}?" in full_page(path).text() for target in targets), path


@pytest.mark.slow
def test_an_unfair_pair_is_flagged_and_its_surfaces_are_paired(full):
    page = Page("compare?study=sensor-consistency&metric=nmmse · test · A")
    assert "Channels read at test time differ" in page.text("fairness")
    found = pd.read_csv(page.exported("units").open("data.csv"), dtype={"unit": str})
    expected = ask(
        full,
        "SELECT unit, 2 * avg(CASE method WHEN 'accel' THEN value ELSE -value END) "
        "FROM v_unit_results WHERE metric = 'nmmse' AND condition = 'A' GROUP BY unit",
    )
    assert found.set_index("unit")["value"].to_dict() == pytest.approx(dict(expected))


@pytest.mark.slow
def test_a_link_keeps_the_swapped_in_entity_and_an_artifact_downloads(full):
    def distance(page):
        return float(page.text().partition("over all queries: ")[2].split()[0])

    page = Page("sensors")
    same = distance(page)
    assert "Synthetic data" in page.text()
    page.widget("toggle", "Swap in a wrong one").set_value(True)
    assert distance(page.redraw()) > same
    page.widget("selectbox", "Wrong entity").select_index(2)
    link = page.redraw().address
    assert distance(Page(link)) == distance(page) != same
    assert "The link asks for study absent" in Page("sensors?study=absent").text()

    run = worldlab.open().runs("sensor-consistency").run_id[0]
    stored = Page(f"run?id={run}").download("predictions.safetensors")
    assert "measured" in Bundle.from_bytes(stored).arrays


class Peek:
    reads, trained_on = ("state",), "elsewhere"

    def track(self, data):
        return data["state"]


@pytest.mark.slow
def test_a_users_oracle_is_marked_wherever_its_name_appears(cli):
    config = {"learned": {"updates": 0}, "trajectories": 30, "scenes": 10, "half_widths": [0.1]}
    run = worldlab.evaluate("permanence", Peek(), config=config).run_id[0]
    page = Page("permanence")
    assert "Peek (oracle) tracks hidden objects" in page.text()
    marked = []
    for chart in page.charts():
        spec, layers = page.chart(chart)
        names = {name for each in layers for name in each.get("label", each.get("method", ()))}
        assert "Peek" not in names, chart
        if "Peek (oracle)" in names:
            marked.append(chart)
            scale = next(c["scale"] for e in spec["layer"] if (c := e["encoding"].get("color")))
            colours = dict(zip(scale["domain"], scale["range"], strict=True))
            assert colours.get("Peek (oracle)", colours.get("Peek")) == "#8C8C8C", chart
    assert len(marked) >= 5
    files = page.exported(marked[0])
    said = [files.read(name).decode() for name in files.namelist() if name[-4:] in (".svg", ".csv")]
    texts = [page.text(), Page(f"run?id={run}").text().replace("model.name\nPeek", "")]
    said += [
        re.sub(r"(?m)^(worldlab |order = |where = ).*", "", text) for text in texts
    ]  # commands
    said += [each.label.replace("\\", "") for each in Page("overview").app.expander]
    said += [cli("claims", "permanence", "--format", form).out for form in ("table", "csv")]
    said += [cli("table", "permanence", "--metric=switch_rate").out.partition("\n\n")[0]]
    said += [cli("compare", "Peek", "kalman").out.partition("\n")[0]]
    for text in said:
        assert "Peek" not in text.replace("Peek (oracle)", "")
    assert sum("Peek (oracle)" in text for text in said) >= 9


def test_every_page_shows_only_the_way_in_to_someone_not_signed_in(db):
    seeds([1.0], study="hush-hush")
    login = str(oidc.login_file(8501, "http://127.0.0.1:1"))
    for path in [*PAGES, "unit", ""]:
        main = Page(path, login=login).app.main
        shown = {each.type for each in main if not hasattr(each, "children")}
        assert shown <= {"header", "button", "html"}, path
        assert [button.label for button in main.button] == ["Sign in"], path


def test_every_page_opens_with_no_database_and_makes_none():
    for path in [*PAGES, ""]:
        assert "worldlab demo" in Page(path).text(), path
    assert not Path("worldlab.db").exists()


@pytest.mark.slow
def test_every_page_opens_on_a_database_that_is_empty_or_has_only_failures(cli, database):
    for path in PAGES:
        assert not Page(path).app.error, path
    cli("run", "toy", "--set", "act=divide", status=1)
    assert "ZeroDivisionError" in Page("run").app.error[0].value
    worldlab.track("script").finish("failed")
    for address in [*PAGES, "runs?group=true", "compare?study=toy"]:
        assert not Page(address).app.error, address
    assert "ZeroDivisionError" in Page("overview").text()


@pytest.mark.slow
@pytest.mark.both_databases
def test_awkward_names_and_values_that_are_not_numbers_open_on_every_page(cli, database):
    name = "**a** <b>b</b> :red[c] $d$"
    cli("submit", "sensor-consistency", "--study", name)
    with worldlab.track(name, {name: name}, tags=name, notes=name, dataset=name) as run:
        run.result(name, 1, method=name, denominator=name)
    for address in ["overview", "study", "compare", "tables", "sensors", "run", f"run?id={name}"]:
        page = Page(address)
        assert name in page.text() or page.widget("selectbox", "Study").options == [name], address
    store(database, [result(math.nan)], points=[CurvePoint("m", "zero", 0, math.nan)])
    assert "Not drawn: 1 NaN" in Page("run").text()
    for path in PAGES[:7]:
        assert not Page(path).app.error, path


@pytest.mark.both_databases
def test_grouping_takes_every_seed_and_never_only_those_that_pass_the_filter(db):
    for lr, values in ((1, [1, 3]), (2, [0.5, np.nan]), (3, [1, 1.5])):
        seeds(values, {"lr": lr})
    assert Page("runs?group=true&where=loss<2&sort=score.loss").table("rows")[
        "score.loss"
    ].tolist() == [
        "1.25 ± 0.35 (n=2)",
        "2 ± 1.4 (n=2)",
        "diverged (n=2, 1 not finite)",
    ]


@pytest.mark.slow
def test_runs_are_submitted_cancelled_retried_and_archived(database, db):
    page = Page("queue?experiment=intervention")
    for value, refused in (("many", True), ("100", False)):
        page.widget("text_input", "units").set_value(value)
        page.widget("button", "Queue the runs").click()
        assert ("cannot take" in page.redraw().text()) == refused
    assert ask(db, "SELECT value_number FROM v_params WHERE name = 'units'") == [(100,)]
    ((run,),) = ask(db, "SELECT run_id FROM v_runs")
    for view, button, state in [
        ("running and queued", "Cancel", ("cancelled", 0)),
        ("ended badly", "Retry", ("queued", 0)),
        ("running and queued", "Archive", ("queued", 1)),
        ("archived", "Unarchive", ("queued", 0)),
    ]:
        page = Page(f"queue?show={view}&run={run}")
        page.widget("button", button).click()
        page.redraw()
        assert ask(db, "SELECT status, archived FROM v_runs") == [state]


@pytest.mark.both_databases
def test_the_console_answers_saves_and_downloads_but_never_as_a_privileged_role(
    cli, db, monkeypatch
):
    cli("submit", "toy")
    address = "tables?tab=SQL console&sql=SELECT study AS a_b FROM v_runs"
    if "://" in db:
        page = Page(address)
        assert "Queries are refused here" in page.text() and not page.app.dataframe
        monkeypatch.setenv("WORLDLAB_READER_PASSWORD", "r")
        cli("db", "reader")
        monkeypatch.setenv("WORLDLAB_READER", "worldlab_reader")
    page = Page(address)
    assert page.text("answer") == "toy" and r"a\_b" in page.download("query.tex")
    page.widget("text_input", "Name").set_value("mine")
    page.widget("button", "Save the query").click()
    page.redraw()
    assert cli("sql", "--named", "mine", "--format=csv").out.split() == ["a_b", "toy"]
    huge = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT '{}' FROM n"
    assert (
        "limit of 200 MB" in Page(f"tables?tab=SQL console&sql={huge.format('x' * 30_000)}").text()
    )


@pytest.mark.both_databases
@pytest.mark.slow
def test_media_follow_the_slider_and_stand_side_by_side(db):
    for seed, steps in enumerate([(0, 10, 20), (5,)]):
        with worldlab.track("s", seed=seed, name=f"*run* {seed}") as run:
            for step in steps:
                run.log({"x": 1, "seen": worldlab.Image([[step / 20]], f"<b>{step}")}, step)
            run.log({"w": worldlab.Histogram([1, float("nan")]), "a": worldlab.Audio([0.0, 1], 8)})
            run.log({"twice": [worldlab.Video([[[0.0]]])] * 2})
    assert "Not drawn: 1 NaN" in Page(f"run?id={run.id}").text()
    page = Page("compare?study=s&media=seen")
    assert "*run* 0 · step 20 · <b>20" in page.text() and "*run* 1 · step 5" in page.text()
    page.widget("select_slider", "seen").set_value(0)
    for each in (page.redraw(), Page(page.address)):
        assert "*run* 0 · step 0 ·" in each.text() and "*run* 1 · nothing yet" in each.text()


def test_the_table_builder_aggregates_over_tasks(db):
    for task, values in (("x", [1, 3]), ("y", [10, 20, 30])):
        seeds(values, {"task": task}, method="m")
    written = Page("tables?study=s&over=task&spread=none").text()
    assert "11 (n=5, 2 tasks)" in written and "Mean of the tasks" in written
