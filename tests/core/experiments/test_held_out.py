"""A model is scored only on episodes that it cannot have seen, beside baselines fitted once."""

import numpy as np
import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import along, ask, perform_on, write_dataset
from tests.support.oscillator import Copies, Exact
from worldlab import InputError
from worldlab.core.episodes.readers.formats import read_episodes
from worldlab.core.harness.baselines.handcrafted import Fitted
from worldlab.core.harness.harness import Harness
from worldlab.core.worlds import collecting
from worldlab.core.worlds.environments import Simulator

SMALL = {"horizon": 4, "learned.updates": 0}
SPLITS = {"dev": range(12, 16), "test": range(16, 20)}


class LookUp:
    """Recites what followed the same step in training, and otherwise says that nothing changes."""

    def __init__(self, walks):
        self.after = {w[t, 0]: w[t + 1 :] for w in walks for t in range(len(w))}

    def predict(self, data):
        still = Copies().predict(data)
        for row, last in enumerate(data["observations"][:, -1, 0]):
            known = self.after.get(last, still[row])[: still.shape[1]]
            still[row, : len(known)] = known
        return still


def test_a_look_up_table_is_refused_without_a_split_and_scores_1_with_one(tmp_path):
    walks = np.random.default_rng(0).normal(size=(20, 30, 1)).cumsum(axis=1)
    data = worldlab.Episodes(walks, name="walks")
    with pytest.raises(InputError, match=r"splits=.*data split walks.*model.train.*trained_on"):
        worldlab.evaluate("open-loop", LookUp(walks[:16]), data=data, config=SMALL)
    assert not list(tmp_path.iterdir())
    data = worldlab.Episodes(walks, name="walks", splits=SPLITS)
    found = worldlab.evaluate("open-loop", LookUp(walks[:16]), data=data, config=SMALL)
    own = found.query("method == 'LookUp' and metric == 'nmse'")
    assert set(own.value) == {1}
    assert set(own.population) == {"windows of test episodes, split by the dataset's owner"}


@pytest.mark.slow
def test_training_from_a_checkpoint_is_no_way_round_the_refusal(cli):
    np.savez("start.npz", weights=np.zeros(1))
    worldlab.add_data(oscillator.episodes())
    fitted = "run open-loop --set=dataset=oscillator --set=learned.updates=0 --set=model.train=true"
    fitted = [*fitted.split(), f"--set=model={__name__}:Trains"]
    assert "may have been trained" in cli(*fitted, "--set=model.checkpoint=start.npz", status=2).err
    cli(*fitted)


class Trains:
    """Notes the mark of each step that it is trained or chosen on, or is asked about."""

    fits = 0

    def __init__(self):
        self.fitted, self.asked = set(), set()

    def __deepcopy__(self, memo):
        return self

    def load_state_dict(self, weights):
        pass

    def fit(self, train, dev):
        self.fits += 1
        self.fitted |= {*train["observations"][..., -1].flat, *dev["observations"][..., -1].flat}

    def predict(self, data):
        self.asked |= set(data["observations"][..., -1].flat)
        return Copies().predict(data)


class Encodes(Trains):
    predicts = "latent"

    def encode(self, data):
        return data["observations"]


def marked_episodes(rng):
    """Ragged episodes, some of them copies. The last column is a mark that only copies share."""
    lengths = rng.integers(14, 24, size=rng.integers(14, 22))
    seen = [
        np.c_[rng.normal(size=(n, 2)), 100 * at + 1 + np.arange(n)] for at, n in enumerate(lengths)
    ]
    source = np.append(np.arange(len(seen)), rng.integers(len(seen), size=rng.integers(3)))
    grouped = rng.random() < 0.5
    groups = [f"g{each // 2}" for each in source] if grouped else None
    if kind := rng.integers(3):  # with no dev, or with one
        order = rng.permutation(source.max() // 2 + 1)
        members = [np.flatnonzero(np.isin(source // 2, order[at : at + 2])) for at in (0, 2)]
        splits = dict(zip(["test", "dev"][:kind], members, strict=False))
    else:
        splits = None
        groups = groups and [*groups[: len(seen)], *("copies" for _ in source[len(seen) :])]
    seen = [seen[each] for each in source]
    return worldlab.Episodes(seen, [each[:, :1] for each in seen], groups=groups, splits=splits)


@pytest.mark.parametrize("seed", range(24))
def test_no_test_window_shares_a_step_with_anything_fitted_or_chosen_on(seed, monkeypatch):
    rng, marks = np.random.default_rng(seed), {"train": set(), "dev": set(), "test": set()}

    def noting(find):
        def noted(harness, split, *others):
            rows = find(harness, split, *others)
            marks[split] |= set(harness.episodes.vectors["observations"][rows, -1].flat)
            return rows

        return noted

    for name in ("rows", "windows"):
        monkeypatch.setattr(Harness, name, noting(getattr(Harness, name)))
    data, model = marked_episodes(rng), Encodes()
    test, settings = [
        ("open-loop", {"horizon": 4}),
        ("probe", {}),
        ("permanence", {"context": 3, "gaps": [2, 4]}),
        ("constraints", {"horizon": 4, "bounds": {"observations[0]": [-1, 1]}}),
    ][seed % 4]
    outcome = perform_on(data, test, model, seed=seed, train=True, **settings)
    fitted = marks["train"] | marks["dev"] | model.fitted
    assert model.fitted and marks["test"] and not marks["train"] & marks["dev"]
    assert not fitted & (marks["test"] | model.asked)
    if data.splits:
        assert {each.unit for each in outcome.results} - {None} == set(data.splits.members["test"])


def test_an_environments_test_episodes_are_none_that_can_be_collected(cli, monkeypatch):
    seeds, reset = [], Simulator.reset
    monkeypatch.setattr(
        Simulator, "reset", lambda *given, **how: seeds.append(given[1]) or reset(*given, **how)
    )
    cli("data", "collect", "Pendulum-v1", "--episodes=20", "--steps=8")
    collected, seeds[:] = set(seeds), []
    env = {"id": "Pendulum-v1", "episodes": 20, "steps": 8}
    for test in ("open-loop", "intervention"):
        perform_on(env, test, horizon=2)
    assert len(collected) == len(set(seeds)) == 20
    assert all(each in collecting.COLLECTED for each in collected)
    assert not any(each in collecting.COLLECTED for each in seeds)


@pytest.mark.slow
def test_a_further_test_split_is_scored_under_its_name_by_the_same_weights():
    data = oscillator.episodes(splits={"test": range(4), "test-heavy": range(4, 9)})
    config = SMALL | {"learned.updates": 2}
    found = worldlab.evaluate("open-loop", model := Trains(), data=data, train=True, config=config)
    assert model.fits == 1
    tested = found.query("metric == 'test_episodes'")
    assert dict(zip(tested.split, tested.value, strict=True)) == {"test": 4, "test-heavy": 5}
    assert tested.population.iloc[1].startswith("test-heavy episodes")
    page = Page("open-loop?study=open-loop&split=test-heavy")
    assert "nmse · test-heavy" in page.text()
    assert set(page.marks("plot-2-0").unit) == {f"000{each}" for each in range(4, 9)}


@pytest.mark.slow
def test_one_set_of_weights_is_one_seed_in_tables_and_in_sql(capsys):
    data = oscillator.episodes(splits=SPLITS)
    asked = {"data": data, "config": SMALL | {"learned.updates": 2}, "study": "s", "version": "1"}
    assert set(worldlab.evaluate("open-loop", Copies(), seeds=[0, 1, 2], **asked).seed) == {0}
    assert "one set of weights is run with one seed" in capsys.readouterr().err
    worldlab.evaluate("open-loop", Copies(), seeds=[1], **asked)
    table = worldlab.open().table("s", "nmse", where="level = 4 and condition =").frame
    expected = dict.fromkeys(["Copies", "constant-velocity", "linear", "no-change"], 1)
    assert dict(zip(table.method, table.n, strict=True)) == expected | {"learned": 2}
    summary = "SELECT method, n_seeds FROM v_seed_summary WHERE metric = 'nmse' AND level = 4"
    assert dict(ask(None, summary)) == expected | {"learned": 2}
    assert set(worldlab.open().compare("Copies", "linear", where="level = 4").frame.n) == {1}


@pytest.mark.slow
def test_a_baseline_is_fitted_once_and_stands_once_in_a_table(monkeypatch):
    fitted, standardise = [], Fitted.standardise
    monkeypatch.setattr(Fitted, "standardise", lambda *a: fitted.append(a[0]) or standardise(*a))
    asked = {"data": oscillator.episodes(), "study": "s", "seeds": [0, 1]}
    config = SMALL | {"learned.updates": 2}
    worldlab.evaluate("open-loop", {"a": Exact(), "b": Copies()}, config=config, **asked)
    worldlab.evaluate("constraints", Exact(), config=config | {"bounds.x": [-9, 9]}, **asked)
    assert len(fitted) == 2 * 2
    table = worldlab.open().table("s", "nmse", where="level = 4 and condition =").frame
    assert list(table.method) == ["a", "b", "constant-velocity", "learned", "linear", "no-change"]
    assert set(table.n) == {2}
    worldlab.evaluate("open-loop", Exact(), config=config | {"learned.updates": 3}, **asked)
    assert [type(each).__name__ for each in fitted[4:]] == ["LearnedModel"] * 2


class Locates:
    def locate(self, data):
        return data["recordings"].reshape(len(data["recordings"]), -1)[:, :2]


@pytest.mark.parametrize("test", ["sensor-consistency", "fusion"])
@pytest.mark.slow
def test_sensor_recordings_follow_the_same_rule_by_entity(cli, tmp_path, test):
    cli("data", "add", file := write_dataset(tmp_path))
    asked = {"data": "things", "config": {"panel_a": ["poke"], "panel_b": ["rub"], "rank": 2}}
    with pytest.raises(InputError, match="Locates may have been trained on 'things'"):
        worldlab.evaluate(test, Locates(), **asked)
    cli("data", "add", file, "--set=splits.test=k0", "--set=splits.test-other=k1")
    worldlab.evaluate(test, Locates(), **asked)
    units = ask(None, "SELECT DISTINCT split, unit FROM v_unit_results WHERE metric = 'nmmse'")
    assert {(split, int(unit) % 4) for split, unit in units} == {("test", 0), ("test-other", 1)}
    if test == "sensor-consistency":
        assert {int(each) % 4 for each in Page("sensors").marks("plot-0-0")["unit"]} == {0}


@pytest.mark.slow
def test_the_linear_baseline_has_no_jump_on_the_double_pendulum(test_data):
    data = read_episodes(test_data / "double-pendulum/dataset.toml", None, [], False)
    for seed in range(3):
        errors = along(perform_on(data, "open-loop", seed=seed, windows=500), "linear", "nmse")
        assert np.abs(np.diff(errors)).max() < 0.15
