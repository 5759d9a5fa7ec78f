"""Evaluations that belong to the run which trained the model: `run.evaluate` and `--of`."""

import argparse
import io
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import worldlab
from tests.support import oscillator
from tests.support.data import ask
from tests.support.tracking import commit_all
from worldlab import InputError

SMALL = {"horizon": 3, "samples": 3, "learned.updates": 2}
DATA = oscillator.episodes(splits={"dev": range(12, 16), "test": range(16, 20)})
OF = [
    *("--of", "study = train", "--set=dataset=oscillator", f"--set=model={__name__}:build"),
    *(f"--set={key}={value}" for key, value in SMALL.items()),
]
LAST = "--set=model.checkpoint=last.pt"


class Net(torch.nn.Module):
    """It samples, and keeps state in every way that evaluating could disturb."""

    def __init__(self, width):
        super().__init__()
        parts = [torch.nn.Linear(3, width), torch.nn.BatchNorm1d(width), torch.nn.Dropout(0.1)]
        self.layers = torch.nn.Sequential(*parts, torch.nn.Linear(width, 2))
        self.own, self.calls, self.latest = np.random.default_rng(0), 0, None

    def predict(self, data):
        self.calls += 1
        states = [data["observations"][:, -1]]
        for action in oscillator.future_actions(data).unbind(1):
            noise = torch.randn(2) + self.own.normal() + np.random.normal() + random.random()
            states.append(self.layers(torch.cat([states[-1], action], 1)) + 0.01 * noise)
        self.latest = states[-1]
        return torch.stack(states[1:], 1)


def build(config):
    assert config["folder"].startswith("out/")
    return Net(config["width"])


def saved(weights):
    torch.save(weights, file := io.BytesIO())
    return file.getvalue()


def train(seed=0, width=4, evaluate=True, data=DATA, **options):
    for start in (torch.manual_seed, np.random.seed, random.seed):
        start((seed or 0) % 1000)
    config = {"width": width, "model": "net", "horizon": 9, "folder": f"out/{seed}"}
    model, windows = build(config), DATA.split("train").windows(3)
    optimiser, asked = torch.optim.Adam(model.parameters(), 0.05), {"data": data, "config": SMALL}
    with worldlab.track("train", config, seed=seed, ignore="folder", **options) as run:
        for step in range(6):
            batch = {k: torch.tensor(v) for k, v in windows[torch.randint(99, (8,))].items()}
            predicted = model.predict(batch | {"observations": batch["observations"][:, :2]})
            optimiser.zero_grad()
            (model.calls * (predicted - batch["observations"][:, 2:]) ** 2).mean().backward()
            optimiser.step()
            if evaluate and step % 2:
                run.scores = run.evaluate("open-loop", model, step=step, **asked)
            if step == 2:
                run.artifact(saved(model.state_dict()), "last.pt", step=step)
            if evaluate and step == 3 and options.get("tags"):
                run.evaluate("open-loop", model, name="early", **asked)
        run.artifact(saved(model.state_dict()), "last.pt", step=step)
        run.budget(train_units=12, updates=6, supervision=["rewards"])
        if evaluate:
            with torch.inference_mode():  # as in Lightning's hooks
                run.results = run.evaluate("open-loop", model, **asked)
    return run, model


@pytest.mark.slow
def test_evaluating_changes_no_bit_of_the_trained_weights():
    plain, watched = (train(evaluate=each, tags="midway")[1] for each in (False, True))
    for name, weights in plain.state_dict().items():
        assert torch.equal(weights, watched.state_dict()[name]), name
    assert watched.training and watched.calls == 6 and watched.own.random() == plain.own.random()


@pytest.mark.slow
def test_with_a_step_the_dev_split_is_scored_as_curves_and_no_run_is_made():
    class Notes(oscillator.Copies):
        def predict(self, data):
            seen.update(data["observations"].flat)
            return super().predict(data)

    seen = set()
    with worldlab.track("train", seed=0) as run:
        scores = run.evaluate("open-loop", Notes(), data=DATA, step=10, config=SMALL)
        every = run.evaluate("all", oscillator.Rotated(), data="oscillator", step=10, name="other")
    assert seen and seen <= set(oscillator.arrays()[0][12:16].flat)
    assert scores["open-loop/nmse"] == scores["open-loop/crps"] == 1
    assert (
        every["open-loop/nmse"] < 1e-6
        and every["probe/r2/x"] > 0.999 > every["permanence/hidden_error"]
    )
    assert ask(None, "SELECT experiment FROM v_runs") == [("tracked",)]
    logged = ask(None, "SELECT name, value FROM v_curves WHERE method = '' AND step = 10")
    assert dict(logged) == scores


@pytest.mark.parametrize("test", ["open-loop", "intervention"])
def test_an_environment_has_dev_episodes_too(test):
    config = {"env.episodes": 10, "env.steps": 10, "horizon": 2}
    with worldlab.track("train") as run:
        scores = [
            run.evaluate(test, oscillator.Copies(), env="Pendulum-v1", config=config, step=step)
            for step in range(2)
        ]
    assert scores[0] == scores[1] and next(iter(scores[0].values())) == pytest.approx(1)


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"data": oscillator.episodes(), "step": 0}, "dev split is scored, but .* has none"),
        ({"data": oscillator.episodes(splits={"test": [0]}), "step": 0}, "has none"),
        ({"data": oscillator.episodes()}, "Exact may have been trained on 'oscillator'"),
        ({"data": DATA, "step": 0, "metrics": {"l1": lambda a, b: a}}, "l1 to return shape"),
        ({"data": DATA, "step": -1}, "The step must be an integer"),
    ],
)
def test_a_mistake_gets_a_sentence_and_stores_nothing(asked, said):
    with worldlab.track("train") as run, pytest.raises(InputError, match=said):
        run.evaluate("open-loop", oscillator.Exact(), **asked)
    stored = "SELECT count(*) FROM runs UNION ALL SELECT count(*) FROM curves"
    assert ask(None, f"{stored} UNION ALL SELECT count(*) FROM datasets") == [(1,), (0,), (0,)]


@pytest.mark.parametrize("step", [0, None])
@pytest.mark.slow
def test_a_second_model_never_takes_the_place_of_the_first(step):
    asked = {"data": DATA, "step": step, "config": SMALL}
    with worldlab.track("train", seed=0) as run:
        run.evaluate("open-loop", Net(2), **asked)
        with pytest.raises(InputError, match="give name= to keep both"):
            run.evaluate("open-loop", Net(2), **asked)
        run.evaluate("open-loop", Net(2), name="averaged", **asked)


def by_place(study, method):
    found = worldlab.open().results(study, method=method).query("metric != 'noise_repeats'")
    return found.sort_values(["seed", "metric", "condition", "level", "value"]).value.to_numpy()


@pytest.mark.slow
@pytest.mark.both_databases
def test_results_join_the_training_runs_and_stored_checkpoints_give_the_same(cli, db):
    runs = [train(seed, width)[0] for width in (4, 8) for seed in (0, 1, 2**63 + 2)]
    lab = worldlab.open()
    table = lab.table("train", "nmse")
    assert list(table.frame.columns[:2]) == ["method", "width"]
    assert not any("Left out" in note for note in table.notes)
    assert list(zip(table.frame.method, table.frame.n, strict=True)) == [
        *(("Net", 3), ("Net", 3)),
        *(("constant-velocity", 1), ("learned", 3), ("linear", 1), ("no-change", 1)),
    ]
    assert lab.table("train", "nmse", where="width = 8 and model = net").frame.n[0] == 3
    assert len(lab.runs(where="training.horizon = 9")) == 6
    linked = ask(db, "SELECT upstream_run_id FROM v_runs WHERE experiment = 'open-loop'")
    assert sorted(linked) == sorted((each.id,) for each in runs)
    budgets = "SELECT DISTINCT supervision, train_units, updates, samples FROM v_budgets"
    assert ask(db, f"{budgets} WHERE method = 'Net'") == [("rewards", 12, 6, 3)]
    summary = "SELECT DISTINCT n_seeds FROM v_seed_summary WHERE method = 'linear'"
    assert ask(db, summary) == [(1,)]

    again = ["run", "open-loop", *OF, LAST, "--study=again", "--jobs=2"]
    assert "queued 6 runs" in cli(*again).err
    assert by_place("again", "build") == pytest.approx(by_place("train", "Net"), rel=1e-5)
    train(3, evaluate=False)
    assert "queued 1 run, reused 6" in cli(*again).err


@pytest.mark.slow
def test_a_study_file_evaluates_a_checkpoint_at_a_step_in_the_training_runs_study(cli):
    worldlab.add_data(DATA)
    run, _ = train(tags="midway")
    Path("studies").mkdir()
    Path("studies/early.toml").write_text(
        'experiment = "all"\nof = "study = train"\n[config]\ndataset = "oscillator"\nsamples = 3\n'
        f'learned.updates = 0\nmodel.object = "{__name__}:build"\nmodel.checkpoint = "last.pt"\n'
        "model.step = 2\nopen-loop.horizon = 3"
    )
    assert "permanence" in cli("run", "studies/early.toml").out
    at_3 = "SELECT method, value FROM v_results WHERE metric = 'nmse' AND level = 3"
    errors = dict(ask(None, f"{at_3} AND condition = '' AND study = 'train'"))
    assert len({errors[each] for each in ("Net", "early", "build")}) == 3
    (evaluation,) = ask(None, "SELECT run_id FROM v_runs WHERE experiment = 'permanence'")[0]
    assert "came out the same" in cli("reproduce", evaluation, "--allow", __name__).out

    cli("edit", run.id, "--study", "moved")
    assert ask(None, "SELECT DISTINCT study FROM v_runs") == [("moved",)]
    assert "builds on run" in cli("delete", run.id, "--yes", status=2).err
    cli("archive", evaluation)
    cli("archive", run.id)
    assert ask(None, "SELECT 1 FROM v_results") == []
    cli("archive", "--undo", run.id)
    assert ask(None, "SELECT run_id FROM v_runs WHERE archived") == [(evaluation,)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--set=model.checkpoint=best.pt"], "lacks the checkpoint: Unknown artifact 'best.pt'"),
        ([LAST, "--set=model.step=3"], "no version at step 3; its steps are 2, 5"),
        ([], "name what builds their model and the artifact"),
        ([LAST, "--seeds=0"], "takes its training run's seed"),
        ([LAST, "--of=study = train and seed = 5"], "No finished run of a script matches"),
    ],
)
def test_a_checkpoint_that_a_run_lacks_gets_a_sentence_and_queues_nothing(cli, arguments, said):
    worldlab.add_data(DATA)
    train(evaluate=False)
    assert said in cli("submit", "open-loop", *OF, *arguments, status=2).err
    assert ask(None, "SELECT experiment FROM v_runs") == [("tracked",)]


@pytest.mark.slow
def test_a_split_that_was_not_held_out_in_training_is_refused(cli):
    submit = ["submit", "open-loop", *OF, LAST, "--no-check"]
    worldlab.add_data(oscillator.episodes())
    train(evaluate=False)
    cli("data", "split", "oscillator")
    assert "was drawn after it began" in cli(*submit, status=2).err
    worldlab.add_data(DATA)
    cli(*submit)
    train(evaluate=False)
    worldlab.add_data(oscillator.episodes(splits={"test": [3, 16]}))
    assert "'0003' was not held out when it ran" in cli(*submit, status=2).err


@pytest.mark.slow
def test_runs_without_seeds_are_repeats_and_evaluating_one_again_replaces():
    for _ in range(2):
        run, model = train(None)
    with worldlab.track(resume=run.id) as resumed:
        resumed.evaluate("open-loop", model, data=DATA, config=SMALL)
    assert ask(None, "SELECT DISTINCT n_seeds FROM v_seed_summary WHERE method = 'learned'") == [
        (2,)
    ]


@pytest.mark.slow
def test_a_lightning_checkpoint_loads_into_the_module_or_into_the_part_that_it_wraps(cli):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self, options):
            super().__init__()
            self.save_hyperparameters()
            self.net = Net(4)

    worldlab.add_data(DATA)
    module = Module(argparse.Namespace(folder=Path("out")))
    trainer = lightning.Trainer(logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.strategy.connect(module)
    trainer.save_checkpoint("last.ckpt")
    with worldlab.track("train", {"width": 4, "folder": "out/"}, seed=0) as run:
        run.artifact("last.ckpt")
        run.evaluate("open-loop", module.net, data=DATA, config=SMALL)
    cli("run", "open-loop", *OF, "--set=model.checkpoint=last.ckpt")
    assert by_place("train", "build") == pytest.approx(by_place("train", "Net"), rel=1e-5)


@pytest.mark.slow
def test_a_queued_commands_script_evaluates_its_model(cli):
    worldlab.add_data(DATA)
    Path("script.py").write_text(
        "import worldlab\n"
        "class Still:\n"
        "    def predict(self, data):\n"
        "        return data['observations'][:, -1:].repeat(16, axis=1)\n"
        "with worldlab.track() as run:\n"
        "    run.budget(updates=7)\n"
        "    run.evaluate('open-loop', Still(), data='oscillator', config={'learned.updates': 0})\n"
    )
    Path("train.toml").write_text(
        'command = ["python", "script.py", "{seed}", "{lr}"]\nseeds = [4]\n[config]\nlr = 0.5'
    )
    commit_all()
    cli("run", "train.toml")
    (row,) = worldlab.open().runs(experiment="open-loop", where="lr = 0.5").itertuples()
    assert (row.study, row.seed) == ("train", 4)
    assert ask(None, "SELECT updates FROM v_budgets WHERE method = 'Still'") == [(7,)]
