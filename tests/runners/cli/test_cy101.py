from pathlib import Path

import pytest

from tests.support.app import Page
from tests.support.data import ask


@pytest.mark.slow
def test_the_cy101_study_meets_its_marks(cli, db, test_data):
    cli("data", "add", test_data / "cy101/dataset.toml")
    cli("run", test_data / "cy101/study.toml")
    assert ask(db, "SELECT count(*) FROM v_runs") == [(5,)]

    page = Page("sensors?seed=3")
    drawn = page.marks("plot-0-0")
    distances = "SELECT unit, value FROM v_unit_results WHERE seed = 3 AND condition = '' AND "
    stored = ask(db, f"{distances} metric IN ('same_distance', 'wrong_distance')")
    assert sorted(zip(drawn["unit"], drawn["value"], strict=True)) == sorted(stored)
    assert (drawn["unit"].nunique(), len(page.marks("plot-2-0"))) == (20, 6 * 5)
    assert 1 < float(page.app.metric[1].value.split()[0]) < 1.3

    mean = {
        row[:3]: row[3]
        for row in ask(db, "SELECT method, metric, condition, mean FROM v_seed_summary")
    }
    assert mean["cross-sensor", "gap", ""] >= 2.3
    assert mean["cross-sensor", "wins", ""] >= 19
    assert all(
        mean[sensor, "nmmse", panel] < 0.9 for sensor in ("audio", "vibro") for panel in "AB"
    )
    assert 0.8 < mean["shuffled-control", "gap", ""] < 1.25
    assert 0.9 < mean["cross-sensor", "within_group_gap", ""] < 1.3


@pytest.mark.slow
def test_fusion_on_cy101_helps_a_little_and_its_page_shows_each_object(cli, test_data):
    cli("data", "add", test_data / "cy101/dataset.toml")
    study = (test_data / "cy101/study.toml").read_text()
    Path("fusion.toml").write_text(study.replace('"sensor-consistency"', '"fusion"'))
    cli("run", "fusion.toml")
    mean = dict(ask(None, "SELECT method, mean FROM v_seed_summary WHERE metric = 'nmmse'"))
    assert mean["oracle"] < mean["fused"] < min(mean["audio"], mean["vibro"]) < 0.9
    assert mean["mismatched"] > 0.93 and mean["population"] == 1

    drawn = Page("fusion").marks("plot-1-0")
    shown = "method IN ('audio', 'vibro', 'fused')"
    stored = ask(None, f"SELECT unit, method, value FROM v_unit_results WHERE {shown}")
    assert sorted(zip(drawn["unit"], drawn["label"], drawn["value"], strict=True)) == sorted(stored)
    assert len(stored) == 5 * 20 * 3
