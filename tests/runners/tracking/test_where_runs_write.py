"""A setting that says where or when a run writes tells no configs apart. What it reads does."""

import pytest

import worldlab
from tests.support.data import ask
from tests.support.tracking import track
from worldlab.core.basics.values import shared_settings
from worldlab.db.admin.recounted import recount
from worldlab.db.write.tracked import rehash

WRITES = """output_dir log_dir logdir save_dir run_dir outDir logging_dir work_dir timestamp
run_name hydra.run.dir trainer.default_root_dir paths.output_dir model_save_path slurm_job_id"""
READS = """data_dir checkpoint checkpoint_dir pretrained_path model_path resume_from exp_name date
teacher.run_dir load_run_dir saved_model_path data.timestamp start_time run_id out root path"""


def test_seeds_that_write_to_folders_of_their_own_are_one_row(db):
    for lr, seed in [(lr, seed) for lr in (1, 2) for seed in range(3)]:
        config = {"lr": lr, "output_dir": f"outputs/2026-12-31/1{lr}-0{seed}"}
        track("s", config, seed, results={"loss": lr + seed})
    table = worldlab.open().table("s")
    assert table.frame[["value", "n"]].values.tolist() == [[2, 3], [3, 3]]
    assert "output_dir" not in [*table.frame.columns, *" ".join(table.notes).split()]
    assert len(ask(db, "SELECT DISTINCT value_text FROM v_params WHERE name = 'output_dir'")) == 6


def test_only_a_name_that_can_mean_nothing_else_is_set_aside():
    config = dict.fromkeys(f"{WRITES} {READS}".split(), "2026-12-31/10-00")
    assert list(shared_settings(config, 0)) == READS.split()
    assert shared_settings({"timestamp": True}, 0) and not shared_settings({"timestamp": 1.8e9}, 0)


@pytest.mark.both_databases
def test_stored_runs_are_given_the_hash_of_new_ones(db, database):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("worldlab.db.write.tracked.shared_settings", lambda config, *_: config)
        track("s", {"lr": 1, "output_dir": "a"}, 0)
    track("s", {"lr": 1, "output_dir": "b"}, 1)
    with database.write() as connection:
        assert (rehash(connection), rehash(connection)) == (1, 0)
    assert len(ask(db, "SELECT DISTINCT config_hash FROM v_runs")) == 1


def test_an_upgrade_names_the_run_that_a_new_hash_replaces(cli, db, database):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("worldlab.db.write.tracked.shared_settings", lambda config, *_: config)
        for value, folder in enumerate("ab"):
            track("s", {"output_dir": folder}, 0, results={"loss": value})
    ((first,),) = ask(db, "SELECT run_id FROM v_results WHERE value = 0")
    with database.write() as connection:
        (said,) = recount(connection)
    assert said.startswith(f"Now replaced in s: 1 run ({first[:8]})")
    assert ask(db, "SELECT value FROM v_results") == [(1,)]
    cli("edit", first, "--name", "first")
    assert len(ask(db, "SELECT value FROM v_results")) == 2


def test_a_setting_that_names_the_run_keeps_two_runs_of_one_seed_apart(db, recwarn):
    for value, name in enumerate(["gru", "lstm"]):
        track("s", {"run_name": name}, 0, results={"loss": value})
    found = ask(db, "SELECT variant, mean FROM v_seed_summary ORDER BY 1")
    assert found == [("name=gru", 0), ("name=lstm", 1)]
