import re
from pathlib import Path

import altair as alt
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import worldlab
from tests.support.tracking import seeds, track
from worldlab.core.basics.errors import InputError


def drawn(chart, panel=0, layer=0):
    """The rows of one layer of one panel."""
    spec = chart.to_dict()
    part = spec.get("concat", [spec])[panel]
    return pd.DataFrame(
        spec["datasets"][(part["layer"][layer].get("data") or part["data"])["name"]]
    )


@pytest.fixture
def lab():
    """Straight lines: `slope` × step + seed, with each seed on steps of its own."""
    for env, model, slope in [("x", "a", 1), ("x", "b", 2), ("y", "a", 3), ("y", "b", 4)]:
        for seed, steps in enumerate([[0, 10, 20], [0, 5, 20, 30]]):
            with worldlab.track("s", {"env": env, "model": model}, seed=seed) as run:
                for step in steps:
                    run.log({"reward": slope * step + seed}, step)
                run.result("score", slope + seed)
                run.result("score", slope * 10, axis="horizon", level=2)
                run.result("error", slope - seed, unit="u")
    return worldlab.open()


@pytest.mark.slow
def test_curves_have_a_panel_for_each_facet_and_a_band_where_the_seeds_overlap(lab):
    chart = lab.plot("s", "reward", color="model", facet="env", band="range")
    assert isinstance(chart, alt.ConcatChart) and [p.title for p in chart.concat] == ["x", "y"]
    assert drawn(chart, 1).query("label == 'b'")[
        ["step", "low", "value", "high", "tail"]
    ].values.tolist() == [
        *([step, 4 * step, 4 * step + 0.5, 4 * step + 1, False] for step in (0, 5, 10, 20)),
        [30, 121, 121, 121, True],
    ]


def test_what_varies_and_was_not_named_is_never_averaged(lab):
    assert set(drawn(lab.plot("s", "reward", color="model")).label) == {
        "a, x",
        "a, y",
        "b, x",
        "b, y",
    }


@pytest.mark.slow
def test_several_metrics_share_their_series(lab):
    chart = lab.plot("s", ["score", "last(reward)"], where="env = x")
    assert [set(drawn(chart, panel).label) for panel in (0, 1)] == [{"a", "b"}] * 2


@pytest.mark.slow
def test_each_kind_draws_the_tables_numbers(lab):
    table = lab.table("s", "score", where="env = y").frame
    assert drawn(lab.plot("s", "score", where="env = y"), layer=1).value.tolist() == [3, 4, 4, 5]
    bars = drawn(lab.plot("s", "score", where="env = y", kind="aggregate"))
    np.testing.assert_allclose(bars[["value", "low", "high"]], table[["value", "low", "high"]])
    sweep = lab.plot("s", "score", where="env = y", x="model")
    assert drawn(sweep, layer=1)[["level", "value"]].values.tolist() == [["a", 3.5], ["b", 4.5]]
    np.testing.assert_allclose(drawn(sweep)[["value", "top"]], table[["low", "high"]])
    inside = drawn(lab.plot("s", "score", where="env = y", x="horizon"), layer=1)
    assert inside[["level", "value"]].values.tolist() == [[2, 30], [2, 40]]
    assert drawn(lab.plot("s", "error", where="env = y", kind="units")).value.tolist() == [
        3,
        2,
        4,
        3,
    ]


@pytest.mark.slow
def test_aggregates_over_tasks_as_intervals_profiles_and_curves(lab):
    over = {"over": "env", "normalise": {"x": (0, 2), "y": (0, 4)}}
    table = lab.table("s", "score", stat="all", **over).frame.query("stat == 'iqm'")
    bars = drawn(lab.plot("s", "score", stat="all", **over), panel=2)
    np.testing.assert_allclose(bars[["value", "low", "high"]], table[["value", "low", "high"]])
    stairs = drawn(lab.plot("s", "score", kind="profile", **over)).query("label == 'a'")
    np.testing.assert_allclose(stairs.step, [0.5, 0.5, 0.75, 1, 1.5])
    assert stairs.value.tolist() == [1, 0.75, 0.5, 0, 0]
    curve = drawn(lab.plot("s", "reward", **over)).query("step == 10")
    at = lab.table("s", "at(reward, 10)", **over).frame
    np.testing.assert_allclose(curve[["value", "low", "high"]], at[["value", "low", "high"]])


@pytest.mark.slow
def test_an_oracle_a_failed_seed_and_synthetic_data_stay_on_the_figure(cli):
    how = {"method": "m", "options": {"dataset": "toy", "synthetic": True}}
    track(seed=0, curves={"loss": [1, np.nan, 3]}, budget={"oracle": True}, **how)
    track(seed=1, curves={"loss": [1]}, status="failed", **how)
    track(config={"lr": 9}, seed=0, status="failed")
    cli("plot", "s", "--metric=loss", "--name=m=Ours", "--no-note", "--out=f.svg")
    text = " ".join(re.findall(r">([^<]+)</text>", Path("f.svg").read_text()))
    assert "Ours (oracle) (1 failed)" in text and "Synthetic data: toy." in text
    assert "1 config with only failed seeds" in text
    assert text.count("not finite: 1 point") == 1 and "Mean over" not in text
    assert "Synthetic data" in " ".join(worldlab.open().plot("s", "loss").title.subtitle)


@pytest.mark.slow
def test_a_series_keeps_its_colour_by_its_place_in_the_order_and_no_two_look_alike():
    for index in range(9):
        track(config={"model": f"m{index}"}, seed=0, curves={"loss": [1, 2]})

    def looks(**options):
        encoding = worldlab.open().plot("s", "loss", **options).to_dict()["layer"][1]["encoding"]
        return [
            encoding[key]["scale"]["range"] for key in ("color", "strokeDash") if key in encoding
        ]

    colours, dashes = looks(order=["m0", "m1", "m2"])
    assert len(set(zip(colours, map(tuple, dashes), strict=True))) == 9
    assert looks(order=["m0", "m1", "m2"], where="model in (m1, m2)") == [colours[1:3]]


@pytest.mark.slow
def test_files_have_the_printed_width_and_type_of_eight_points(lab, cli):
    files = ["--out=f.pdf", "--out=f.svg", "--out=deep/f.png"]
    cli("plot", "s", "--metric=reward", "--facet=env", "--width=5in", "--log=x", *files)
    assert re.search(rb"/MediaBox \[0 0 360 ", Path("f.pdf").read_bytes())
    assert Image.open("deep/f.png").size[0] == pytest.approx(5 * 300, abs=1)
    for width, points in (("5in", 360), ("8.5cm", 240.945), (7, 504)):
        lab.plot("s", "reward", facet="env").save("f.svg", width=width)
        root = re.search(r'width="([\d.]+)pt".*?viewBox="0 0 ([\d.]+)', Path("f.svg").read_text())
        assert float(root[1]) == points and 11 * points / float(root[2]) == pytest.approx(
            8, abs=0.15
        )
    with pytest.raises(InputError, match="type would be below 6 pt"):
        lab.plot("s", "reward", facet="env").save("g.pdf", width="1in")
    assert not Path("g.pdf").exists()


@pytest.mark.slow
def test_a_chart_is_not_held_to_altairs_limit_of_rows():
    with worldlab.track("s") as run:
        for unit in range(5001):
            run.result("error", unit, unit=unit)
    chart = worldlab.open().plot("s", "error", kind="units")
    chart.save("f.json")
    assert len(drawn(chart)) == 5001 and Path("f.json").stat().st_size > 5001


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--metric=rewad", "reward"),
        ("--metric=reward --x=model", "write last(reward)"),
        ("--metric=score --kind=profile", "needs --over"),
        ("--metric=score --smooth=0.5", "does not take --smooth"),
        ("--metric=score --kind=units", "for single units"),
        ("--metric=reward --smooth=2.5", "Smoothing is"),
        ("--metric=reward --width=wide", "Expected a length"),
        ("--metric=reward --facet=evn", "env"),
        ("--metric=score --log=y", "has no numbers"),
        ("--metric=mean(error) --log=x", "cannot show 0"),
        ("--metric=reward --ylim 2 1", "must rise"),
        ("--metric=reward --out=f.jpg", "must end in"),
    ],
)
@pytest.mark.slow
def test_a_plot_that_cannot_be_drawn_says_why(lab, cli, options, cause):
    assert cause in cli("plot", "s", *options.split(), status=2).err
    assert not list(Path().glob("*.pdf"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["curve", "seeds", "aggregate", "profile"])
def test_a_figure_with_nothing_finite_still_says_so(kind):
    seeds([np.nan], {"task": "x"}, curves={"loss": [np.nan]})
    over = "task" if kind == "profile" else ()
    worldlab.open().plot("s", "loss", kind=kind, over=over).save("f.svg")
    assert "not finite" in Path("f.svg").read_text()


@pytest.mark.parametrize("height", [None, "1in"])
@pytest.mark.slow
def test_a_panel_whose_rows_are_not_its_neighbours_names_them(height):
    for env, model in (("x", "a"), ("x", "b"), ("y", "b"), ("y", "c")):
        seeds([1, 2], {"env": env, "model": model})
    second = worldlab.open().plot("s", "loss", facet="env", height=height).to_dict()["concat"][1]
    assert all(layer["encoding"]["y"]["axis"].get("labels", True) for layer in second["layer"])


@pytest.mark.slow
def test_a_scatter_plot_takes_more_configs_than_a_legend_could():
    for index in range(29):
        track(config={"lr": index, "width": -index}, seed=0, results={"loss": 2 * index})
    marks = drawn(worldlab.open().plot("s", "loss", kind="scatter", x="lr"))
    assert marks.value.tolist() == (2 * marks.level).tolist() and len(marks) == 29


@pytest.mark.slow
def test_units_in_rows_have_the_tables_mean_a_reference_and_a_tolerance():
    with worldlab.track("s", seed=0) as run:
        run.result("error", 5)
        for unit, value in enumerate([1, 2]):
            run.result("error", value, unit=unit)
    guides = {"reference": (3, "gate"), "tolerance": 0.5}
    chart = worldlab.open().plot("s", "error", kind="unit-rows", **guides)
    layers = [drawn(chart, layer=index).value.tolist() for index in range(4)]
    assert layers == [[-0.5], [5], [1, 2], [3]]


def test_metrics_share_a_panel_if_they_are_coloured(lab):
    chart = lab.plot("s", ["score", "last(reward)"], where="env = x and model = a", color="metric")
    assert len(drawn(chart)) == 2


def test_series_whose_values_read_alike_are_named_with_their_keys():
    for config in ({"encoder": "cnn"}, {"decoder": "cnn"}, {}):
        seeds([1], config)
    assert len(set(drawn(worldlab.open().plot("s", "loss")).label)) == 3
