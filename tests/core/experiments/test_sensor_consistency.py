from dataclasses import replace

import numpy as np
import pytest

import worldlab
from tests.support.data import perform, values
from worldlab import Bundle, Context
from worldlab.core.datasets.synthetic import SyntheticHaptic, generate
from worldlab.core.experiments.sensor_consistency.config import SensorConfig
from worldlab.core.harness.panels.design import Design, prepare

DATASET = generate(SyntheticHaptic(surfaces=40))
DESIGN = Design(prepare(SensorConfig(), DATASET, ()), DATASET)
KINDS = [{}, {"executor": "neural", "compiler": "set-encoder", "updates": 10, "width": 8}]


def run(dataset=DATASET, seed=0, **settings):
    outcome = perform(
        "sensor-consistency", context=Context(seed, dataset=dataset), resamples=100, **settings
    )
    stored = (
        Bundle.from_bytes(outcome.artifacts[f"{name}.safetensors"])
        for name in ("predictions", "models")
    )
    return outcome, *stored


def scrambled(keep):
    """Noise in place of every recording but those that `keep` lists as (sensor, index)."""
    rng = np.random.default_rng(1)
    sensors = {name: rng.normal(size=array.shape) for name, array in DATASET.sensors.items()}
    for name, index in keep:
        sensors[name][index] = DATASET.sensors[name][index]
    return replace(DATASET, sensors=sensors)


def fitting_entities(models):
    return [
        DATASET.entities.index(e)
        for split in ("train", "dev")
        for e in models.labels["split"][split]
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("branch", ["audio/A", "audio/B", "accel/A", "accel/B", "oracle"])
@pytest.mark.slow
def test_scrambling_data_outside_a_budget_leaves_its_predictions_identical(kind, branch):
    _, before, models = run(**kind)
    everyone = range(len(DATASET.entities))
    if branch == "oracle":
        key, budget = "oracle", [("accel", np.ix_(everyone, DESIGN.bridge, [0]))]
    else:
        sensor, panel = branch.split("/")
        key = f"predicted/{branch}"
        reads = (sensor, np.ix_(everyone, DESIGN.panels[panel], [0]))
        budget = [reads, ("accel", np.ix_(fitting_entities(models), DESIGN.bridge, [0]))]
    _, after, _ = run(scrambled(budget), **kind)
    assert [name for name, a in before.arrays.items() if np.array_equal(a, after.arrays[name])] == [
        key
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_scrambling_the_test_entities_leaves_every_fitted_model_identical(kind):
    before, _, models = run(**kind)
    after, _, refitted = run(
        scrambled([(name, fitting_entities(models)) for name in DATASET.sensors]), **kind
    )
    assert refitted.to_bytes() == models.to_bytes()
    assert values(after)["cross-sensor", "gap", ""] != values(before)["cross-sensor", "gap", ""]


def test_budgets_say_what_was_handed_over():
    budgets = {budget.method: budget for budget in run()[0].budgets}
    assert budgets["audio"].reads == {"audio/panel_a", "audio/panel_b"}
    assert budgets["audio"].supervision == {"accel/bridge"}
    assert [name for name, budget in budgets.items() if budget.oracle] == ["oracle"]
    assert (budgets["population"].reads, budgets["audio"].train_units) == (set(), 24)


def test_stored_results_follow_from_stored_predictions():
    outcome, stored, _ = run()
    found, arrays = values(outcome), stored.arrays
    audio, accel, measured = (
        arrays["predicted/audio/B"],
        arrays["predicted/accel/A"],
        arrays["measured"],
    )
    wrong = [np.mean((audio[i] - accel[j]) ** 2) for i in range(8) for j in range(8) if i != j]
    assert found["cross-sensor", "gap", "BA"] == pytest.approx(
        np.mean(wrong) / np.mean((audio - accel) ** 2)
    )
    assert found["cross-sensor", "population_distance", "BA"] == pytest.approx(
        np.mean([audio**2, accel**2])
    )
    assert found["audio", "nmmse", "B"] == pytest.approx(
        np.sum((audio - measured) ** 2) / np.sum(measured**2)
    )
    assert found["population", "nmmse", ""] == 1
    units = [
        r.value for r in outcome.results if r.unit and r.key[:4] == ("audio", "nmmse", "test", "B")
    ]
    assert (len(units), np.mean(units)) == (8, pytest.approx(found["audio", "nmmse", "B"]))


@pytest.mark.slow
def test_the_gap_follows_what_the_sensors_share_down_to_one():
    found = {
        shared: [
            values(perform("sensor-consistency", seed, resamples=100, synthetic={"shared": shared}))
            for seed in range(3)
        ]
        for shared in (0, 0.5, 1)
    }
    gaps = [np.mean([run["cross-sensor", "gap", ""] for run in runs]) for runs in found.values()]
    assert gaps[0] == pytest.approx(1, abs=0.08)
    assert 1.3 < gaps[1] < gaps[2] / 2
    assert np.mean([run["shuffled-control", "gap", ""] for run in found[1]]) == pytest.approx(
        1, abs=0.1
    )


@pytest.mark.slow
def test_the_networks_learn():
    found = values(run(executor="neural", compiler="set-encoder", updates=150, width=32)[0])
    assert all(
        found[sensor, "nmmse", panel] < 0.85 for sensor in ("audio", "accel") for panel in "AB"
    )


def test_split_seed_fixes_the_split():
    def split(seed, **settings):
        return run(seed=seed, **settings)[2].labels["split"]

    assert split(0) != split(1)
    assert split(0, split_seed=5) == split(1, split_seed=5)


def test_an_entity_with_a_gap_is_left_out_and_counted():
    audio = DATASET.sensors["audio"].copy()
    audio[3, DESIGN.panels["A"][0], 0] = np.nan
    audio[4, DESIGN.bridge[0]] = np.nan  # which the experiment never reads
    outcome, _, models = run(replace(DATASET, sensors={**DATASET.sensors, "audio": audio}))
    assert values(outcome)["cross-sensor", "entities_left_out", ""] == 1
    assert "surface-003" not in str(models.labels["split"])
    assert np.isfinite([each.value for each in outcome.results]).all()


def test_the_cluster_grid_has_panels_of_seven_and_six():
    assert [len(each) for each in (*DESIGN.panels.values(), DESIGN.bridge)] == [7, 6, 67]


@pytest.mark.slow
def test_a_users_compiler_pays_for_every_copy():
    class Counted:
        def fit(self, train, dev):
            self.rank = train["coordinate"].shape[1]
            return 10

        def locate(self, data):
            return np.zeros((len(data["recordings"]), getattr(self, "rank", 6)))

    config = {"resamples": 100, "synthetic": {"surfaces": 30}}
    worldlab.evaluate("sensor-consistency", Counted(), train=True, config=config)
    spent = worldlab.open().sql("SELECT method, updates FROM v_budgets").set_index("method").updates
    assert (spent["Counted"], spent["Counted/audio"]) == (40, 20)
