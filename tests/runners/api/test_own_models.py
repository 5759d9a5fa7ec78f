import copy
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import worldlab
from tests.support.data import ask
from worldlab.db.queue import lifecycle

EXAMPLES = Path(__file__).parents[3] / "examples"
STRAIGHT = runpy.run_path(str(EXAMPLES / "straight.py"))
FAST = {"learned": {"updates": 0}, "trajectories": 50}
SETTINGS = ["--set", "learned.updates=0", "--set", "trajectories=30", "--set", "half_widths=[]"]
MODELS = """
import numpy as np, torch

class Still:
    def track(self, data):
        return data["observations"]

class Cheat:
    def track(self, data):
        return data["state"][..., :2]

class Declared(Cheat):
    reads = ["state"]

class Misspelt(Cheat):
    reads = ["stat"]

class Flat:
    def track(self, data):
        return data["observations"][:, 0]

class Silent:
    def track(self, data):
        pass

class Certain:
    def track(self, data):
        return data["observations"], 0 * data["observations"]

class Raises:
    def track(self, data):
        return 1 / 0

class Constant(torch.nn.Module):
    def __init__(self, size=2):
        super().__init__()
        self.place = torch.nn.Parameter(torch.zeros(size))

    def track(self, data):
        return self.place.expand_as(data["observations"])
"""


@pytest.fixture
def run(cli):
    Path("mine.py").write_text(MODELS)

    def call(model, *more, command="run", status=0):
        settings = [part for each in (f"model={model}", *more) for part in ("--set", each)]
        return cli(command, "permanence", *SETTINGS, *settings, status=status)

    return call


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["mine:Cheat"], "'Cheat' reached for 'state' on the test split"),
        (["mine:Misspelt"], "did you mean 'state'"),
        (["mine:Flat"], ", 2), but got (3, 2)"),
        (["mine:Silent"], "but got NoneType"),
        (["mine:Certain"], "positive std"),
        (["mine:Raises"], "mine.py, line 32: division by zero"),
        (["mine:Absent"], "has no attribute 'Absent'"),
        (["mine:np.pi"], "to have the method track or predict"),
        (["mine:Still", "model.train=true"], "the method fit, but it is a Still with track"),
        (["mine:Still", "model.args.width=3"], "takes no arguments"),
        (["mine:Still", "model.name=kalman"], "set model.name"),
        (["mine:Constant", "model.checkpoint=absent.pt"], "Cannot read the checkpoint"),
        (["mine:Constant", "model.checkpoint=mine.py"], "ending in .safetensors"),
        (["mine"], "package.module:object"),
    ],
)
def test_a_broken_contract_gets_one_sentence_before_anything_is_stored(run, settings, complaint):
    said = run(*settings, status=2).err
    assert complaint in said
    assert (said.count("\n"), Path("worldlab.db").exists()) == (1, False)


@pytest.mark.slow
def test_a_failed_import_is_named_with_its_line(run, cli):
    Path("mine.py").write_text("import absent_library\n")
    assert "mine.py, line 1: No module named 'absent_library'" in run("mine:Still", status=2).err
    cli("submit", "permanence", "--set", "model=mine:Still", "--no-check")


@pytest.mark.slow
def test_a_model_that_declares_the_state_is_an_oracle(run, db):
    assert "Declared (oracle)" in run("mine:Declared").out
    assert ask(db, "SELECT DISTINCT oracle FROM v_seed_summary WHERE method = 'Declared'") == [(1,)]
    assert ask(db, "SELECT reads FROM v_budgets WHERE method = 'Declared'") == [("state",)]


@pytest.mark.slow
def test_what_a_model_lacks_is_not_measured(run):
    run("mine:Still")
    metrics = {
        metric for (metric,) in ask(None, "SELECT metric FROM v_results WHERE method = 'Still'")
    }
    assert {"hidden_error", "switch_rate"} <= metrics
    assert not {"nll", "coverage_90", "trained_with_resets"} & metrics


@pytest.mark.slow
def test_a_file_in_a_models_arguments_that_is_overwritten_makes_a_new_run(run, cli, db):
    Path("loads.py").write_text(
        "from mine import np, Still\nclass Loads(Still):\n"
        "    def __init__(self, path):\n        self.w = np.load(path)\n"
    )
    for weight in (1, 1, 2):
        np.save("w.npy", weight)
        run("loads:Loads", "model.args.path=w.npy", command="submit")
    cli("worker", "--until-empty", "--allow", "loads", status=1)
    old, new = ask(db, "SELECT status, error FROM runs ORDER BY id")
    assert "w.npy is missing here, or differs" in old[1]
    assert new[0] == "succeeded"


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz"])
@pytest.mark.slow
def test_a_checkpoint_travels_in_the_database_and_is_part_of_the_identity(run, cli, db, suffix):
    file = Path(f"weights{suffix}")
    for place in (0.5, 0.5, 9.0):
        weights = {"place": torch.full((2,), place)}
        savers = {
            ".pt": lambda w, f: torch.save({"state_dict": w}, f),
            ".npz": lambda w, f: np.savez(f, **w),
        }
        savers.get(suffix, safetensors.torch.save_file)(weights, file)
        run("mine:Constant", f"model.checkpoint={file}", command="submit")
    file.unlink()
    cli("worker", "--until-empty", "--allow", "mine")
    errors = (
        "SELECT value FROM v_results WHERE method = 'Constant' AND metric = 'reappearance_error' "
        "AND axis = ''"
    )
    near, far = sorted(ask(db, errors))
    assert (near[0] < 0.7, far[0] > 11) == (True, True)


def test_a_checkpoint_that_is_a_whole_pickled_object_or_a_misfit_is_refused(run):
    torch.save(nn.Linear(1, 1), "whole.pt")
    assert (
        "such as a state_dict()" in run("mine:Constant", "model.checkpoint=whole.pt", status=2).err
    )
    torch.save({"place": torch.zeros(3)}, "three.pt")
    assert (
        "size mismatch for place" in run("mine:Constant", "model.checkpoint=three.pt", status=2).err
    )


@pytest.mark.slow
def test_a_study_files_checkpoint_is_relative_to_it(run, cli):
    Path("studies").mkdir()
    torch.save({"place": torch.zeros(2)}, "studies/w.pt")
    Path("studies/s.toml").write_text(
        'experiment = "permanence"\n[config.model]\nobject = "mine:Constant"\ncheckpoint = "w.pt"'
    )
    assert cli("submit", "studies/s.toml", *SETTINGS).out


class Restless(nn.Sequential):
    def fit(self, train, dev):
        self[0].weight.data += 1
        return 7


@pytest.mark.slow
def test_evaluate_leaves_the_model_and_the_random_state_as_it_found_them(db):
    model = Restless(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh())
    before = copy.deepcopy(model.state_dict())
    states = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    found = worldlab.evaluate("probe", model=model, seeds=[0, 1], train=True, config=FAST)
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert {"linear", "Restless/linear", "Restless/linear-control"} <= set(found["method"])
    assert ask(
        db,
        "SELECT DISTINCT train_units, updates, parameters FROM v_budgets WHERE method = 'Restless'",
    ) == [(30, 7, 40)]
    assert ask(db, "SELECT DISTINCT n_seeds FROM v_seed_summary") == [(2,)]


@pytest.mark.slow
def test_two_objects_are_never_averaged_unless_given_one_version():
    for seed in (0, 1):
        worldlab.evaluate("probe", np.sin, seeds=[seed], config=FAST, study="apart")
        worldlab.evaluate("probe", np.sin, seeds=[seed], config=FAST, study="together", version="1")
    assert sorted(ask(None, "SELECT DISTINCT study, n_seeds FROM v_seed_summary")) == [
        ("apart", 1),
        ("together", 2),
    ]


@pytest.mark.slow
def test_a_model_that_gives_nan_is_stored_as_nan():
    found = worldlab.evaluate("probe", lambda x: x * np.nan, name="m", config=FAST)
    assert set(found.query("method == 'm/linear' and metric == 'r2'")["nonfinite"]) == {"nan"}


class Stops:
    def __init__(self, error):
        self.error = error

    def fit(self, train, dev):
        raise self.error

    def predict(self, data):
        return self.slope * data["actions"]


def test_an_evaluation_that_fails_or_is_interrupted_is_recorded_so(db):
    with pytest.raises(worldlab.InputError, match="method predict"):
        worldlab.evaluate("constraints", np.sin, config=FAST)
    with pytest.raises(worldlab.ExperimentError, match=r"Stops\.fit raised ValueError.*no luck"):
        worldlab.evaluate("intervention", Stops(ValueError("no luck")), train=True)
    with pytest.raises(KeyboardInterrupt):
        worldlab.evaluate("intervention", Stops(KeyboardInterrupt()), train=True)
    assert sorted(ask(db, "SELECT status FROM v_runs")) == [("cancelled",), ("failed",)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_the_run_of_an_object_whose_process_died_is_lost_and_not_queued_again(cli, database, db):
    cli("submit", "toy", "--set", "code=__object__:x")
    assert "worldlab.evaluate" in cli("worker", "--until-empty", "--allow", "__object__").err
    with database.write() as connection:
        lifecycle.claim(connection, -1)
        lifecycle.recover(connection, 0)
    assert ask(db, "SELECT status FROM v_runs") == [("lost",)]


def test_check_model_names_the_tests_that_a_model_can_take_and_stores_nothing():
    found = worldlab.check_model(STRAIGHT["Straight"](), env="Pendulum-v1")
    assert [test for test, reason in found.items() if reason] == [
        *("constraints", "fusion", "sensor-consistency")
    ]
    assert "Give a law" in found["constraints"] and len(found) == 9
    with pytest.raises(worldlab.InputError, match=r"In open-loop: .*Stops.predict raised Attr"):
        worldlab.check_model(Stops(None))
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("world", ["point mass", "Pendulum-v1", "double-pendulum"])
def test_one_model_with_predict_and_encode_takes_every_test_of_every_world(world, cli, request):
    config = {"learned.updates": 0, "windows": 30}
    tests = ["open-loop", "probe", "permanence", "constraints"]
    if world == "point mass":
        where, config["trajectories"], tests = {}, 30, [*tests, "intervention", "planning"]
    elif world == "Pendulum-v1":
        where, tests = {"env": world}, [*tests, "intervention", "action-order", "planning"]
        config |= {"env.episodes": 20, "env.steps": 30, "invariant": lambda s: s[:, 2] ** 2}
    else:
        cli("data", "add", request.getfixturevalue("test_data") / world / "dataset.toml")
        where, energy = {"data": world}, runpy.run_path(str(EXAMPLES / "energy.py"))["energy"]
        config |= {"invariant": energy, "stride": 10, "projection": True}
    config |= {"planning": {"windows": 4, "candidates": 4, "elites": 2}}
    results = worldlab.evaluate("all", STRAIGHT["Straight"](), config=config, **where)
    card = worldlab.open().card("all").query("verdict != 'not measured'")
    assert list(card.test) == tests and np.isfinite(card.value).all()
    own = set(results.query("method == 'Straight'").metric)
    assert {"use_ratio", "step_incoherence"} <= own
    assert ("projected_invariant_residual" in own) == (world == "double-pendulum")
