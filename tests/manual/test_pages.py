"""Every page of the manual that has code is followed to its end. test_install has the tutorial."""

import io
import json
import os
import re
import runpy
import secrets
import shutil
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest
import soundfile
import torch

import worldlab
from tests.core.experiments.test_fusion import SMALL as SMALL_FUSION
from tests.runners.api.test_report_card import IN_ENV
from tests.runners.api.test_training_runs import build
from tests.runners.importers.test_mlflow import STORES, unpack
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import ask
from tests.support.everything import STUDIES
from tests.support.manual import PAGES, ROOT, blocks, follow, reading
from tests.support.programs import PASSWORD, Postgres, program
from tests.support.tracking import commit_all, track
from worldlab.core.experiments import registry
from worldlab.dashboard.server.policy import Login

pytestmark = [pytest.mark.slow, pytest.mark.no_schema]

SHORT = "--seeds 0 --set learned.updates=2"
FEW_EPISODES = {"env=Pendulum-v1": "env=Pendulum-v1 --set env.episodes=20 --set env.steps=30"}


def examples(*names):
    for name in names:
        shutil.copy(ROOT / "examples" / name, ".")


def succeeded():
    """The number of runs of each experiment, all of which must have succeeded."""
    runs = worldlab.open().runs()
    assert set(runs.status) == {"succeeded"}
    return runs.experiment.value_counts().to_dict()


def lerobot_samples():
    with tarfile.open(ROOT / "tests/core/episodes/samples.tar.gz") as archive:
        archive.extractall(filter="data")
    return Path("lerobot-v3.0-video")


def test_the_readme(cli):
    """`make` is told that this environment is installed. This test is itself `make test`.

    test_commands.py has the demo itself.
    """
    make = f"{program('make')} -f {ROOT}/Makefile VENV={sys.prefix} -o {sys.prefix}/.installed"
    changes = {"make demo": f"{make} demo ARGS=--help", "make test": f"make -C {ROOT} -n test"}
    changes |= {"range(3)": "range(2)", "range(10)": "range(1)"}
    changes['preset="quick"'] = 'preset="quick", config={"learned.updates": 300}'
    assert "Usage: worldlab demo" in "".join(follow("README", cli, changes).printed)
    assert set(worldlab.open().runs().study) == {"first", "my-study"}


def test_tables(cli, full_sqlite):
    """The shared studies stand for the demo's, once fusion has a second belief to compare."""
    shutil.copy(full_sqlite, "worldlab.db")
    settings = [*STUDIES["fusion"].split(), "belief=diagonal"]
    cli("run", "fusion", "--seeds=0,1", *(f"--set={each}" for each in settings))
    changes = {"demo-": "", "updates=3000": "updates=20"}
    assert "shared-step" in follow("tables", cli, changes).printed[0]


def test_tracking_and_filters(cli):
    listed, table = follow("tracking", cli).printed
    assert listed.count("succeeded") == 3 and "(n=3)" in table
    for model, width in (("gru", 4), ("mlp", 8), ("mlp", 4)):
        track("filtered", {"lr": 0.001, "model": model, "width": width})
    assert follow("filters", cli).printed[0].count("filtered") == 2


def test_media(db, cli):
    latest = follow("media", cli).names["latest"]
    assert Path("restored/last.pt").read_bytes() == latest == b"weights of epoch 2"
    assert len(ask(db, "SELECT 1 FROM v_media")) == 6


def test_the_worked_example(cli):
    assert "Paired by unit" in follow("worked-example", cli).printed[-1]


def test_running_studies(cli):
    follow("running", cli, {"run sharing.toml": "run sharing.toml --set synthetic.surfaces=30"})
    assert succeeded() == {"sensor-consistency": 9}


@pytest.mark.xdist_group("lightning")
def test_queued_commands(cli):
    pytest.importorskip("lightning")
    shutil.copytree(ROOT / "examples/sweep", ".", dirs_exist_ok=True)
    assert blocks("commands")[0][1].partition("\n")[2] in Path("widths.toml").read_text()
    commit_all()
    sys.path.insert(0, os.getcwd())
    reader = follow("commands", cli, {"[0, 1, 2]": "[0]", "[4, 64]": "[64]"})
    lab, best, model = (reader.names[name] for name in ("lab", "best", "model"))
    assert "(n=1)" in reader.printed[-1] and model.hparams.width == 64
    (callback,) = torch.load(io.BytesIO(lab.artifact(best.run_id, "best.ckpt")))[
        "callbacks"
    ].values()
    assert callback["best_model_score"].item() == best["min(val/loss)"]
    state, swing = torch.tensor([1.0, 0.0]), sys.modules["train"].swing
    assert model(state).tolist() == pytest.approx(swing(state).tolist(), abs=0.15)
    assert ask(None, "SELECT name FROM v_media") == [("rollout",)]


def test_the_login_file():
    follow("dashboard", changes={"32 or more random characters": secrets.token_hex()})
    assert Login.read(Path("login.toml")).admits({"sub": "248289761001"})


@pytest.mark.xdist_group("lightning")
def test_other_trackers(cli):
    pytest.importorskip("lightning")
    tensorboard = pytest.importorskip("torch.utils.tensorboard")
    unpack(STORES[-1])
    with tensorboard.SummaryWriter("lightning_logs/version_0") as log:
        log.add_scalar("loss", 1, 0)
    Path("scores.csv").write_text("method,seed,task,score\nppo,0,pong,3\n")
    Path("long.csv").write_text("seed,name,value,step\n0,loss,2,0\n")
    names = follow("other-trackers", cli).names
    assert callable(names["wandb"].init)
    names["trainer"].logger.experiment.finish()
    assert {"old-runs", "atari", "s", "my-study"} < set(worldlab.open().runs().study)


def test_sql(cli, full_postgresql, postgres, monkeypatch):
    monkeypatch.setenv("WORLDLAB_DB", postgres.new_database(like=full_postgresql))
    with reading("sql", cli) as reader:
        reader.go()
        assert "worldlab_reader" in cli("sql", "SELECT current_user").out


def test_the_paper_and_its_plots(cli):
    runpy.run_path(str(ROOT / "examples/paper/train.py"), run_name="__main__")
    for table in follow("paper", cli).printed[:2]:
        assert table.split("\n\n")[-1] in PAGES["paper"]
    follow("plots", cli)
    assert Path("curves.png").exists() and Path("curves.pdf").exists()


def test_your_own_model(cli):
    examples("tracker.py")
    changes = {
        'preset="quick"': 'config={"learned": {"updates": 0}, "trajectories": 30}',
        "run permanence": f"run permanence {SHORT} --set trajectories=30",
    }
    with reading("your-model", cli, changes) as reader:
        reader.go(2)
        torch.save(reader.names["Tracker"]().state_dict(), "weights.pt")
        reader.go()
    assert "Tracker" in reader.printed[0] and "Straight" in set(worldlab.open().card("all").model)


def test_your_own_test(cli, monkeypatch, request):
    """The page's block is the whole plugin, but for the entry point that installing it makes."""
    ((_, source),) = blocks("your-test")
    assert len(source.splitlines()) < 60 and not re.search(r"worldlab\.(core|db|runners)", source)
    follow("your-test", cli)
    Path("jitter-1.dist-info").mkdir()
    Path("jitter-1.dist-info/METADATA").write_text("Name: jitter\nVersion: 1\n")
    entry = "[worldlab.experiments]\njitter = jitter:EXPERIMENT\n"
    Path("jitter-1.dist-info/entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(Path.cwd())
    registry._entries.cache_clear()
    request.addfinalizer(registry._entries.cache_clear)

    class Shaky(oscillator.Exact):
        def predict(self, data):
            return (path := super().predict(data)) + np.arange(path.shape[1])[:, None] % 2

    models, config = {"exact": oscillator.Exact(), "shaky": Shaky()}, {"learned.updates": 0}
    worldlab.evaluate("all", models, data=oscillator.episodes(), config=config)
    card = worldlab.open().card("all").query("test == 'jitter'").set_index("model")
    assert card.verdict.to_dict() == {"exact": "holds", "shaky": "fails"}
    assert card.value["exact"] == pytest.approx(card.baseline_value["exact"])
    with worldlab.track("dev") as run:  # where no data is named, on the point mass
        run.evaluate("jitter", oscillator.Copies(), step=0, config={"trajectories": 20})
    assert "jitter/jitter" in set(worldlab.open().curves("dev").name)
    assert "jitter" in set(Page("report-card").marks("card").test)
    assert {"linear", "no-change", "data"} < set(Page("jitter").marks("plot-0-0")["label"])


def test_your_own_world_and_its_tests(cli, test_data, dinov2):
    examples("pendulum.py", "energy.py")
    cli("data", "add", test_data / "double-pendulum/dataset.toml")
    frames = oscillator.episodes(oscillator.drawn, count=8, steps=20, name="my-video")
    worldlab.add_data(frames)
    changes = {"run open-loop": f"run open-loop {SHORT}", 'preset="quick"': f"config={IN_ENV}"}
    follow("your-world", cli, changes | FEW_EPISODES)
    assert set(worldlab.open().table("heavy", "nmse").frame.split) == {"test", "test-heavy"}
    follow("constraints", cli, {"run constraints": f"run constraints {SHORT}"})
    follow("intervention", cli, {"run intervention": f"run intervention {SHORT}"} | FEW_EPISODES)
    assert set(succeeded()) == {"open-loop", "probe", "constraints", "intervention"}


def test_planning(cli):
    examples("pendulum.py")
    sys.path.insert(0, os.getcwd())
    few = {"learned.updates": 0, "windows": 4, "candidates": 16, "elites": 4, "rounds": 1}
    few |= {"env.episodes": 10, "env.steps": 30}
    settings = " ".join(f"--set={key}={value}" for key, value in few.items())
    changes = {"run planning": f"run planning --seeds 0 {settings}"}
    changes["config=config"] = f"config=config | {few}"
    changes['"reward": upright'] = '"reward": upright, "episode_steps": 12'
    follow("planning", cli, changes)
    assert succeeded() == {"planning": 3}
    planners = ask(None, "SELECT DISTINCT planner FROM v_budgets WHERE method = 'Pendulum'")
    assert len(planners) == 2 and ask(None, "SELECT 1 FROM v_results WHERE metric = 'return'")


def test_evaluating_as_you_train(cli):
    Path("mine.py").write_text("from tests.runners.api.test_training_runs import build")
    few = {"windows": 50, "samples": 2, "learned.updates": 0}
    changes = {'data="mine")': f'data="mine", config={few})'}
    changes["run all"] = " ".join(["run all", *(f"--set={k}={v}" for k, v in few.items())])
    scenes = np.repeat(["garden", "kitchen", "cellar-1", "hall", "yard"], 4)
    with reading("training", cli, changes) as reader:
        reader.names |= dict(zip(("observations", "actions"), oscillator.arrays(), strict=True))
        reader.names |= {"scenes": scenes, "build": build, "config": {"width": 4, "folder": "out/"}}
        reader.go()
    assert "test-dark" in reader.printed[-3] and "over 3 seeds" in reader.printed[-2]
    assert succeeded() == {"tracked": 3, "all": 6, "open-loop": 6, "permanence": 6}


def test_the_report_card(cli, monkeypatch):
    """The report draws the figures of one test. test_report.py has those of every experiment."""
    monkeypatch.setattr("worldlab.runners.paper.report._MOST_CONFIGS", 1)
    examples("pendulum.py")
    sys.path.insert(0, os.getcwd())
    changes = {"run all": f"run all {SHORT}", 'preset="quick"': 'preset="quick", seeds=[0]'}
    few = {"planning.windows": 2, "planning.candidates": 8, "planning.elites": 2}
    few |= {"planning.rounds": 1, "planning.replan": 8, "windows": 30, "learned.updates": 0}
    changes["run all"] += "".join(f" --set {key}={value}" for key, value in few.items())
    in_env = few | {"env.episodes": 20, "env.steps": 30}
    changes['"invariant": energy'] = f'"invariant": energy, **{in_env}'
    card = follow("report-card", cli, changes | FEW_EPISODES).printed[1]
    assert all(model in card for model in ("sound", "faulty", "Pendulum"))


def test_episodes(cli):
    states, actions = oscillator.arrays(8)
    for index, episode in enumerate(states):
        columns = dict(zip(("q1", "v1", "q2", "v2"), np.tile(episode, 2).T, strict=True))
        table = pd.DataFrame(columns | {"time": 0.03 * np.arange(40), "torque1": 1, "torque2": 2})
        Path(f"recordings/scene{index % 4}").mkdir(parents=True, exist_ok=True)
        table.to_csv(f"recordings/scene{index % 4}/{index}.csv", index=False)
    Path("lab").mkdir()
    Path("lab/envs.py").write_text(
        "import gymnasium\n"
        "def make(): return gymnasium.make('Pendulum-v1', max_episode_steps=10)\n"
        "def act(observation): return [-observation[2] / 4]\n"
        "def state(env): return {'angle': env.unwrapped.state[0]}\n"
    )
    changes = {"lerobot-folder": str(lerobot_samples()), "--episodes 100": "--episodes 2"}
    changes["wrist"] = "knee --set discrete=false"  # its commands are whole numbers
    changes["data=data)"] = 'data=data, config={"learned": {"updates": 0}})'
    with reading("episodes", cli, changes) as reader:
        reader.names |= {"observations": states, "actions": actions, "angle": states[..., 0]}
        reader.names |= {"scenes": ["kitchen", *"bcdefgh"], "model": oscillator.Exact()}
        reader.go()
    assert (
        len(cli("data", "list", "--format=csv").out.splitlines()) == 2 + 5
    )  # a heading, and the built-in one


def test_sensor_datasets(cli):
    with reading("datasets", cli) as reader:
        reader.go(1)
        table = reader.take()
        for sensor in ("audio", "accel"):
            Path(f"{sensor}.csv").write_text(table)
        reader.go(1)

        described = Path("dataset.toml").read_text().partition("[sensors]")[0]
        Path("raw.toml").write_text(described + reader.take())
        times = np.arange(9000) / 6000
        tone = np.sin(2 * np.pi * 300 * times) / 2
        Path("audio").mkdir()
        Path("accel/wool").mkdir(parents=True)
        soundfile.write("audio/007_45_20_0.wav", np.tile(tone, 8), 44_100)
        recorded = pd.DataFrame({"time": times, "x": tone, "y": tone, "z": tone})
        recorded.to_csv("accel/wool/007_45_20_0.csv", index=False)
        assert "fabrics" in cli("data", "add", "raw.toml").err


def test_cluster_haptic(cli, mini_release):
    shutil.copy(mini_release, "cluster_haptic_texture_dataset.zip")
    changes = {".zip": ".zip --synthetic", "paper": "paper --seeds 0 --set updates=200"}
    said = follow("cluster-haptic", cli, changes).noted[-1]
    assert "10 of 118 surfaces, with 3 for test" in said and "This copy is partial" in said
    assert ask(None, "SELECT dataset, status FROM v_runs") == [("cluster-haptic", "succeeded")]
    results = json.loads(cli("table", "sensor-consistency", "--metric=gap", "--format=json").out)
    gaps = {row["method"]: row["value"] for row in results if not row["condition"]}
    assert gaps["cross-sensor"] > 1 and all(row["synthetic"] for row in results)

    assert Page("sensors").marks("plot-0-0")["unit"].nunique() == 3
    page = Page("datasets?entity=12")
    assert (page.marks("coverage")["recorded"] == "every repeat").sum() == 10 * 20
    assert "z 25.717 Hz" in set(page.marks("spectra")["feature"])
    assert "2,400 recordings missing" in page.text()


def test_sensor_consistency(cli, test_data):
    cli("data", "add", test_data / "cy101/dataset.toml")
    shutil.copytree(test_data / "double-pendulum", "double-pendulum")
    short = {"[0, 1, 2, 3, 4]": "[0]", "--preset paper": "--set horizon=2 --set learned.updates=0"}
    follow("sensor-consistency", cli, short)
    assert succeeded() == {"sensor-consistency": 2, "fusion": 1}
    at_1 = "FROM v_results WHERE experiment = 'fusion' AND level = 1"
    errors = {row[:2]: row[2] for row in ask(None, f"SELECT method, condition, value {at_1}")}
    assert errors["linear/elbow", "angle2"] < 0.05 < errors["linear/elbow", "angle1"]
    cells = Page("fusion").marks("plot-0-0").set_index(["method", "quantity"])["value"]
    assert len(cells) == 12 and cells.to_dict().items() <= errors.items()


def test_action_order_and_fusion(cli):
    short = "--seeds 0 --set updates=2"
    examples("pendulum.py")
    changes = {
        "action-order --set": f"action-order {SHORT} --set",
        "action-order --preset": f"action-order {short} --set system.levels=3 --preset",
        "run benchmarks/": f"run {short} --set system.levels=3 {ROOT}/benchmarks/",
    }
    follow("action-order", cli, changes | FEW_EPISODES)
    follow("fusion", cli, {"run fusion": f"run fusion {short} {' '.join(SMALL_FUSION)}"})
    assert set(succeeded()) == {"action-order", "fusion"}


def test_a_lab(cli):
    logins = {"lab": PASSWORD, "worldlab_writer": "w", "worldlab_reader": "r"}
    Path("pgpass").write_text("".join(f"*:*:*:{role}:{word}\n" for role, word in logins.items()))
    Path("pgpass").chmod(0o600)
    with closing(Postgres()) as server, reading("lab", cli) as reader:
        os.environ["PATH"] += f"{os.pathsep}{server.programs}"
        os.environ.update(PGHOST="127.0.0.1", PGPORT=str(server.port), PGUSER="lab")
        os.environ.update(PGPASSFILE=str(Path("pgpass").resolve()))
        os.environ.update(WORLDLAB_WRITER_PASSWORD="w", WORLDLAB_READER_PASSWORD="r")
        reader.go(1)
        for name in ("PGUSER", "WORLDLAB_WRITER_PASSWORD", "WORLDLAB_READER_PASSWORD"):
            del os.environ[name]
        reader.go(1)
        assert ask("worldlab-backup.db", "SELECT DISTINCT status FROM v_runs") == [("succeeded",)]
        for role, statement in (
            ("worldlab_reader", "DELETE FROM logs"),
            ("worldlab_writer", "DROP VIEW v_runs"),
        ):
            url = f"postgresql://{role}:{logins[role]}@127.0.0.1:{server.port}/worldlab"
            assert ask(url, "SELECT count(*) FROM v_runs") == [(3,)]
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("SET default_transaction_read_only = off")
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)

        kept = track("scratch", {"lr": 0.001})
        track("scratch", {"lr": 1}, status="failed")
        reader.changes |= {"3f2a": kept[:8], "delete": "delete --yes", "slurm": "slurm --dry-run"}
        reader.go()
        moved = "SELECT study, name FROM v_runs WHERE experiment = 'tracked'"
        assert ask(None, moved) == [("paper", "gru-0")]
        assert "--array=0-7" in reader.printed[-1]
