"""Event files that torch's and Lightning's own loggers wrote."""

import io
import math
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import worldlab
from tests.support.data import ask
from worldlab.db.files import blobs

pytestmark = pytest.mark.slow

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 5, 7), dtype=np.uint8)


@pytest.fixture
def writer():
    pytest.importorskip("tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter


def test_every_scalar_image_and_hyperparameter_arrives(db, database, cli, writer):
    for seed in (0, 1):
        with writer(f"logs/gru_seed{seed}") as log:
            for step in range(2000):  # more than TensorBoard itself shows
                log.add_scalar("train/loss", step + seed, step, 1_700_000_000 + step)
            log.add_scalar("odd", math.inf, 1, new_style=True)
            log.add_scalars("by/split", {"train": 1, "val": 2}, 5)
            for step in range(12):
                log.add_image("picture", PIXELS, step)
            log.add_histogram("weights", np.arange(10.0), 3)
            log.add_audio("sound", np.zeros(100), 4)
            log.add_text("notes", "some words")
            log.add_hparams({"lr": 0.001, "width": 32, "cell": "gru"}, {"accuracy": 0.5 + seed})
    assert "Added 2 runs" in cli("import", "tensorboard", "logs", "--study", "s").err
    assert "left 2 as they were" in cli("import", "tensorboard", "logs", "--study", "s").err
    lab = worldlab.open()
    runs = lab.runs("s", sort="seed")
    about = runs.loc[1, ["name", "seed", "lr", "width", "cell", "created_at"]].tolist()
    assert about == ["gru_seed1", 1, 0.001, 32, "gru", "2023-11-14 22:13:20"]
    assert lab.curves(runs.run_id[1], "train/loss").value.tolist() == list(range(1, 2001))
    assert runs.loc[0, ["last(odd)", "last(by/split/val)"]].tolist() == [math.inf, 2]
    assert lab.table("s", "last(accuracy)").frame[["value", "n"]].values.tolist() == [[1, 2]]
    assert ask(db, "SELECT DISTINCT logged_at FROM v_curves WHERE step = 9") == [(1_700_000_009,)]
    kinds = dict(ask(db, "SELECT kind, count(*) FROM v_media GROUP BY kind"))
    assert kinds == {"image": 24, "histogram": 2, "audio": 2}
    ((sha256,),) = ask(db, "SELECT DISTINCT sha256 FROM v_media WHERE kind = 'image'")
    with database.read() as connection:
        picture = PIL.Image.open(io.BytesIO(blobs.get(connection, sha256)))
    assert np.array_equal(picture, PIXELS.transpose(1, 2, 0))
    assert lab.artifact(runs.run_id[0], "notes/text_summary.txt") == b"some words"


def test_lightnings_versions_keep_their_settings_as_typed(cli, writer):
    loggers = pytest.importorskip("lightning.pytorch.loggers")
    for seed in (0, 1):
        logger = loggers.TensorBoardLogger("logs", default_hp_metric=bool(seed))
        logger.log_hyperparams({"seed": seed, "lr": 1.0, "net": {"bias": True}})
        logger.log_metrics({"loss": seed}, 7)
        logger.finalize("success")
    cli("import", "tensorboard", "logs", "--study", "s")
    lab = worldlab.open()
    assert lab.runs(where="net.bias = true and lr = 1", sort="seed").seed.tolist() == [0, 1]
    assert lab.table("s", "last(loss)").frame[["value", "n"]].values.tolist() == [[0.5, 2]]


def test_a_cut_file_gives_what_it_has_and_the_rest_once_it_is_whole(cli, writer):
    for name in ("gru", "lstm"):
        with writer(f"logs/{name}") as log:
            for step in range(10):
                log.add_scalar("x", step, step)
    file = next(Path("logs/gru").iterdir())
    whole = file.read_bytes()
    file.write_bytes(whole[:-5])
    assert f"{file} is cut short" in cli("import", "tensorboard", "logs", "--study", "s").err
    lab = worldlab.open()
    # Without hyperparameters, only their folders tell the two apart.
    runs = lab.runs("s", sort="name")[["folder", "status", "last(x)"]]
    assert runs.values.tolist() == [["gru", "unknown", 8], ["lstm", "succeeded", 9]]
    file.write_bytes(whole)
    assert "updated 1, and left 1" in cli("import", "tensorboard", "logs", "--study", "s").err
    assert lab.table("s").frame.value.tolist() == [9, 9]
    assert (
        "has no TensorBoard" in cli("import", "tensorboard", "none", "--study", "s", status=2).err
    )


def train(writer, folder, steps, value, **options):
    with writer(folder, **options) as log:
        for step in steps:
            log.add_scalar("loss", value, step)


def test_each_training_in_a_folder_is_a_run_and_a_resumed_one_stays_one(db, cli, writer):
    for number in range(5):
        with writer("logs") as log:
            for step in range(number, 100, 10):  # as episodes end, at steps of their own
                log.add_scalar("loss", number, step)
            log.add_scalars("by", {"val": number}, 50)
            log.add_hparams({"lr": number}, {"acc": number}, run_name=f"h{number}")
        if number == 0:
            cli("import", "tensorboard", "logs", "--study", "s")
    train(writer, "logs", range(100, 200, 10), 7)
    assert "Added 4 runs, updated 0" in cli("import", "tensorboard", "logs", "--study", "s").err
    runs = worldlab.open().runs("s", sort="lr")
    assert runs.name.tolist() == ["logs", *(f"logs ({k})" for k in range(2, 6))]
    assert runs["last(loss)"].tolist() == [0, 1, 2, 3, 7]
    assert runs["last(by/val)"].tolist() == runs["last(acc)"].tolist() == [0, 1, 2, 3, 4]
    assert ask(db, "SELECT count(DISTINCT source) FROM runs") == [(5,)]


@pytest.mark.parametrize("purge_step", [100, None])
def test_a_restart_drops_the_steps_that_it_abandoned(cli, writer, purge_step):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(writer, "logs", range(151), 99)
    train(writer, "logs", range(100, 121), 1, purge_step=purge_step, filename_suffix="z")
    assert "51 points were abandoned" in cli("import", "tensorboard", "logs", "--study", "s").err
    lab = worldlab.open()
    (run_id,) = lab.runs().run_id
    values = lab.curves(run_id, "loss").value.tolist()
    assert values == [99] * 100 + [1] * 21
    if purge_step:
        # It reads files in the order of their names, which end in a count that is not padded.
        next(Path("logs").glob("*z")).rename("logs/z.tfevents")
        assert values == [each.value for each in EventAccumulator("logs").Reload().Scalars("loss")]


def test_a_seed_that_stops_well_short_of_the_others_has_an_unknown_ending(db, cli, writer):
    for seed, steps in enumerate([100, 2, 98]):
        train(writer, f"logs/gru_seed{seed}", range(steps), 1)
    cli("import", "tensorboard", "logs", "--study", "s")
    assert ask(db, "SELECT seed FROM v_runs WHERE status = 'unknown'") == [(1,)]


def test_cleanrls_seeds_are_averaged_and_its_algorithms_are_not(db, cli, writer):
    for number, (name, seed) in enumerate([("ppo", 1), ("ppo", 2), ("a_seed1", 1), ("a_seed2", 2)]):
        args = {"exp_name": name, "seed": seed, "track": seed == 1, "wandb_entity": None}
        args |= {"hf_entity": "", "env_id": "a|b", "lr": 2.5e-05, "anneal": True, "sizes": [64, 64]}
        rows = "\n".join(f"|{key}|{value}|" for key, value in args.items())
        with writer(f"runs/CartPole-v1__{name}__{seed}__170000000{number}") as log:
            log.add_text("hyperparameters", f"|param|value|\n|-|-|\n{rows}")
            log.add_scalar("charts/episodic_return", number, 500)
    cli("import", "tensorboard", "runs", "--study=s")
    lab = worldlab.open()
    found = lab.table("s").frame[["exp_name", "value", "n"]].values.tolist()
    assert sorted(found) == [["a_seed*", 2.5, 2], ["ppo", 0.5, 2]]
    assert len(lab.runs(where='lr < 0.001 and anneal = true and env_id = "a|b" and seed = 2')) == 2


def test_bare_seed_folders_of_two_methods_are_not_averaged(cli, writer):
    for seed, method in enumerate(("ppo", "dqn")):
        with writer(f"{method}/seed{seed}") as log:
            log.add_scalar("x", seed, 1)
        cli("import", "tensorboard", method, "--study=s")
    assert sorted(worldlab.open().table("s").frame.folder) == ["dqn/seed*", "ppo/seed*"]
