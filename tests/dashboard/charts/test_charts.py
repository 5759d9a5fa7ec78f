import numpy as np
import pytest

from worldlab.dashboard.drawing import export
from worldlab.dashboard.drawing.marks.curves import over_runs, thin, with_bands
from worldlab.dashboard.drawing.marks.lines import lines
from worldlab.dashboard.drawing.style import Legend, shades


def test_thinning_a_curve_keeps_its_spike_and_its_ends():
    values = np.random.default_rng(0).random(100_001)
    values[[54_320, 54_321]] = np.nan, 99
    kept = thin(values)
    assert len(kept) <= 802 and {0, 54_321, 100_000} <= set(kept)


def test_a_band_never_has_the_mean_of_the_runs_that_got_that_far():
    def points(second):
        runs = {
            "a": (np.arange(2), np.array([1.0, 1])),
            "b": (np.arange(len(second)), np.array(second)),
        }
        return with_bands(over_runs({"s": runs}, "range"), Legend({}, set()), ("", "")).data

    np.testing.assert_array_equal(
        points([3.0, np.inf])[["low", "value", "high"]], [[1, 2, 3], [1, np.nan, 1]]
    )
    uneven = points([3.0])[["of", "step", "value"]].values.tolist()
    assert uneven == [["mean of 2 runs", 0, 2], ["a, later", 1, 1]]


@pytest.mark.slow
def test_an_axis_of_steps_has_no_halves_and_one_of_seconds_has():
    def has_halves(x):
        parts = [{"series": "a", "x": x, "y": [10, 90]}]
        return b">0.5<" in export.pictures(lines(parts, ("x", "y"), ""), 640)["svg"]

    assert has_halves([0.0, 4.0]) and not has_halves([0, 4])


def test_a_method_keeps_its_colour_unless_another_in_the_chart_has_it():
    together = shades(["mine", "kalman", "learned", "linear"])
    assert together == {name: shades([name])[name] for name in together}

    assert shades(["mine"])["mine"] == shades(["last-seen"])["last-seen"]
    both = shades(["mine", "last-seen"])
    assert both["last-seen"] == shades(["last-seen"])["last-seen"] != both["mine"]
    assert len(set(shades(list("abcdefg")).values())) == 7
