"""What Compare opens on, and how it says what it finds."""

import pytest

import worldlab
from tests.support.app import Page
from tests.support.tracking import seeds, track


def colours(page, chart):
    spec, _ = page.chart(chart)
    found = (layer["encoding"].get("color") for layer in spec.get("layer", [spec]))
    scale = next(filter(None, found))["scale"]
    return dict(zip(scale["domain"], scale["range"], strict=True))


@pytest.mark.both_databases
@pytest.mark.slow
def test_it_opens_on_one_task_and_a_telling_curve_with_one_colour_for_each_config(db):
    for model in ("gru", "mlp"):
        for env in ("cart", "hop", "walk"):
            curves = {"epoch": [0, 1], "loss": [2, 1]}
            track("s", {"env": env, "model": model}, 0, results={"r": len(env)}, curves=curves)
    page = Page("compare?study=s")
    assert [page.chosen(side) for side in "AB"] == ["env=cart, model=gru", "env=cart, model=mlp"]
    assert page.chosen("Curve") == "loss"
    assert len(set(colours(page, "seeds").values())) == 6
    assert colours(page, "seeds") == colours(page, "sweep-0") == colours(page, "curves")


def test_long_settings_are_cut_to_the_part_that_differs(db):
    for size in ("small", "large"):
        seeds([1], {"weights": f"/data/checkpoints/of/a/long/project/{size}/model/final/best.ckpt"})
    page = Page("compare?study=s")
    assert "small" in page.chosen("A") and "large" in page.chosen("B")
    assert all(len(text) < 30 for text in page.table("differs")["weights"])


@pytest.mark.slow
def test_units_are_ranked_afresh_when_the_sides_change(db):
    for name, values in {"a": [1, 2, 3], "b": [3, 2, 1]}.items():
        with worldlab.track("s", {"model": name}, seed=0) as run:
            run.result("r", 2)
            for unit, value in zip("xyz", values, strict=True):
                run.result("r", value, unit=unit)

    def order(page):
        return page.chart("units")[0]["layer"][1]["encoding"]["x"]["scale"]["domain"]

    page = Page("compare?study=s")
    assert order(page) == ["x", "y", "z"]
    assert order(page.choose("A", "model=b")) == ["z", "y", "x"]


def test_the_page_and_the_terminal_say_which_is_better_and_how_sure_that_is(cli, db):
    seeds([1.13, 1.2, 1.24], {"model": "a"})
    seeds([1, 1, 1], {"model": "b"})
    said = (
        "A is higher than B by 0.190 on average over 3 seeds; lower is better, so B did better. "
        "That is not settled: the 95% interval of the difference, [0.0517, 0.328], leaves out 0, "
        "but it assumes a normal distribution, and a test that assumes none gives p = 0.250. "
        "That test needs at least 6 seeds to go below 0.05."
    )
    assert said in Page("compare?study=s").text()
    printed = cli("compare", "model=a", "model=b").out
    assert said in " ".join(printed.split())


@pytest.mark.slow
def test_the_sentence_follows_the_evidence(cli, db):
    seeds([0] * 8, {"model": "zero"}, better="higher")
    for index, (values, words) in enumerate(
        [
            ([1, 2, 1, 2, 1, 2, 1, 2], "so A did better. That is unlikely to be chance"),
            ([-3, 2, -1, 1], "so B did better. That could be chance"),
            ([1] * 7 + [1000], "That is not settled: p = 0.00781, but"),
            ([5], "One seed cannot show whether that is chance"),
            ([1, -1], "A and B are equal on average over 2 seeds"),
            ([float("nan"), 1], "not finite, so they cannot be compared"),
        ]
    ):
        seeds(values, {"model": f"m{index}"}, better="higher")
        assert words in " ".join(cli("compare", f"model=m{index}", "model=zero").out.split())


def test_what_a_rerun_replaced_is_neither_drawn_nor_sorted_by(db):
    first = track("s", {"lr": 1}, 0, results={"acc": 0, "other": 1}, curves={"loss": [10, 10]})
    track("s", {"lr": 1}, 0, results={"acc": 0.9}, curves={"loss": [2, 2]})
    track("s", {"lr": 2}, 0, results={"acc": 0.6})
    assert set(Page("compare?study=s").marks("curves")["value"]) == {2}
    grouped = Page("runs?group=true&sort=score.acc&descending=true").table("rows")
    assert grouped["config.lr"].tolist() == [1, 2]
    assert "worldlab plot" not in Page(f"run?id={first}").text()


def test_budgets_are_compared_task_by_task(cli, db):
    for method, spent in (("a", (1, 9, 9)), ("b", (1, 1, 9))):
        for task, updates in zip("xyz", spent, strict=True):
            seeds(
                [1, 2], {"task": task, "model": method}, method=method, budget={"updates": updates}
            )
    compared = cli("compare", "a", "b", "--over=task").out
    assert "Updates differ: 9 (a); 1 (b)" in compared and "no interval" not in compared
    assert "Updates differ" in cli("table", "s", "--over=task").out
