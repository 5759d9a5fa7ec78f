"""A page shows one state, and acts on what it shows. The browser's half is in test_slow_line.py."""

from pathlib import Path
from urllib.parse import parse_qs

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import seeds, track

pytestmark = pytest.mark.usefixtures("db")


def asked(page):
    return parse_qs(page.address.partition("?")[2])


def link(path, runs):
    return f"{path}&run=" + "&run=".join(runs)


def test_an_input_that_comes_with_an_old_address_undoes_nothing_and_a_link_does():
    for study in "abc":
        track(study)
    page = Page("runs?study=a")
    old = dict(page.app.query_params)
    for study in "bcab":
        page.app.query_params = dict(old)
        page.choose("Study", study)
        assert page.table("rows")["study"].tolist() == asked(page)["study"] == [study]
    page.app.query_params = dict(old)
    page.widget("toggle", "Descending").set_value(True)
    assert asked(page.redraw()) == {"study": ["b"], "descending": ["true"]}
    assert page.follow("runs?study=a").chosen("Study") == "a"
    assert not page.widget("toggle", "Descending").value


def test_the_chosen_study_follows_and_no_other_choice_does():
    for study in "ba":
        seeds([1], study=study)
    page = Page("tables?study=a").choose("Study", "b").choose("Statistic", "median")
    for path in ("study", "compare", "runs"):
        assert asked(page.follow(path))["study"] == ["b"] and "stat" not in asked(page)


def test_delete_takes_the_runs_that_it_names_after_a_saved_view_is_opened():
    first, second, third = (track(options={"name": name}) for name in ("one", "two", "three"))
    page = Page(f"runs?run={third}").follow(f"runs?run={first}")
    page.widget("toggle", "Edit or delete the ticked runs").set_value(True)
    assert page.redraw().text("named") == f"Ticked: {first[:8]} · s · one"
    assert '"rows": [2]' in page.app.dataframe[0].proto.selection_default
    page.widget("checkbox", "Move them to the bin").check()
    page.redraw().click("Delete")
    assert set(worldlab.open().runs().run_id) == {second, third} and "run" not in asked(page)


@pytest.mark.slow
def test_the_queue_acts_on_the_ticks_of_every_page_and_another_filter_drops_them(cli):
    cli("submit", "toy", "--seeds", ",".join(map(str, range(15))))
    runs = [run for (run,) in ask(None, "SELECT run_id FROM v_runs ORDER BY seed")]
    page = Page(link("queue?page=2", [runs[0], runs[14]]))
    assert "seed 0; " in page.text("named") and "seed 14" in page.text("named")
    page.click("Cancel")
    assert ask(None, "SELECT seed FROM v_runs WHERE status = 'cancelled' ORDER BY 1") == [
        (0,),
        (14,),
    ]
    assert "run" not in asked(page)

    page.follow(link("queue?page=2", runs[1:3])).widget("text_input", "Filter").set_value(
        "seed > 1"
    )
    assert not {"run", "page"} & set(asked(page.redraw()))
    assert page.widget("button", "Cancel").disabled


@pytest.mark.slow
@pytest.mark.parametrize(
    "address",
    [
        "study?study=a&metric=only_a&curve=of_a&pool=lr&color=lr&x=of_a",
        "tables?study=a&metric=only_a&rows=lr&pool=lr",
    ],
)
def test_choices_that_do_not_fit_another_study_are_dropped(address):
    for lr in (1, 2):
        track("a", {"lr": lr}, results={"only_a": lr}, curves={"of_a": [1, 2], "loss": [2, 1]})
    track("b", results={"only_b": 7.5}, curves={"of_b": [1, 2]})
    page = Page(address).choose("Study", "b")
    assert not page.app.error and not page.app.warning and "7.5" in page.text()
    assert not {"metric", "curve", "pool", "color", "x", "rows"} & set(asked(page))


@pytest.mark.slow
def test_a_study_gets_its_own_panels_after_one_that_has_none():
    track("plain", curves={"loss": [2, 1]})
    for env in ("x", "y"):
        track("tasks", {"env": env}, curves={"loss": [2, 1]})
    page = Page("study?study=plain&facet=-").choose("Study", "tasks")
    assert page.chosen("A panel for each") == "env" and len(page.marks("curve-1"))


def test_curves_that_another_run_lacks_are_dropped():
    first, second = (track(curves={f"{c}{i}": [1] for i in range(7)}) for c in "ab")
    page = Page(f"run?id={first}&curve=a3").choose("Run", second[:8])
    assert "curve" not in asked(page) and len(page.marks("curve-5"))


def test_a_link_to_a_deleted_run_among_three_shows_the_other_two(cli):
    runs = seeds([1, 2, 3])
    cli("delete", runs[1], "--yes")
    page = Page(link("compare?", runs))
    assert not page.app.error and "2 selected runs" in page.text()
    assert f"{runs[1][:8]} is in the bin" in page.app.warning[0].value
    assert "Compare 2 selected" in Page(link("runs?", runs)).text()


def test_a_link_names_its_episode_wherever_that_comes_in_the_dataset(cli):
    def add(*names):
        rows = [f"{name},{(t % 3 + 1) / 7},{t * t + ord(name)}" for name in names for t in range(9)]
        Path("walks.csv").write_text("\n".join(["id,push,x", *rows]))
        keys = 'name = "walks"\nkind = "episodes"\npath = "walks.csv"\nepisode = "id"\n'
        Path("dataset.toml").write_text(f'{keys}actions = ["push"]\n[observations]\nx = ["x"]')
        cli("data", "add", "dataset.toml")

    add("b", "c", "d")
    page = Page("datasets").choose("Episode", "c")
    add("a", "b", "c", "d")
    again = Page(page.address)
    assert again.chosen("Episode") == "c" and again.marks("stream").equals(page.marks("stream"))
