"""`import monitor`, on files as Stable-Baselines3's ResultsWriter writes them."""

import json
from pathlib import Path

import worldlab
from tests.support.data import ask

START = 1_700_000_000
IMPORT = ["import", "monitor", "logs", "--study=s"]


def monitor(path, start, *episodes, header="r,l,t"):
    (file := Path("logs", path)).parent.mkdir(parents=True, exist_ok=True)
    about = json.dumps({"t_start": START + start, "env_id": "CartPole-v1"})
    rows = [header, *(",".join(map(str, each)) for each in episodes)]
    file.write_bytes((f"#{about}\n" + "".join(f"{row}\r\n" for row in rows)).encode())


def returns(db):
    query = """SELECT r.name, c.step, c.value FROM v_curves c JOIN v_runs r USING (run_id)
               WHERE c.name = 'episode_return' ORDER BY 1, 2"""
    return ask(db, query)


def test_a_vectorised_training_is_one_curve_and_its_seeds_are_averaged(db, cli):
    for seed in (0, 1):
        monitor(f"ppo_seed{seed}/0.monitor.csv", seed / 4, (1, 10, 3.0), (4 + seed, 40, 9.0))
        monitor(f"ppo_seed{seed}/1.monitor.csv", 2, (2, 20, 2.0), (3, 30, 6.0))
        monitor(f"ppo_seed{seed}/2.monitor.csv", 2)
    assert "Added 2 runs" in cli(*IMPORT).err
    assert [row[1:] for row in returns(db)[:4]] == [(10, 1), (30, 2), (60, 3), (100, 4)]
    table = worldlab.open().table("s", "last(episode_return)")
    assert table.frame[["value", "n"]].values.tolist() == [[4.5, 2]]
    one = "logs/ppo_seed0/1.monitor.csv"
    assert "Added 0 runs" in cli("import", "monitor", one, "--study=s").err
    assert len(returns(db)) == 8
    said = cli("import", "csv", one, "--study=s", "--metric=r", "--step=l", status=2).err
    assert "worldlab import monitor" in said


def test_other_files_in_a_folder_are_other_runs(db, cli):
    monitor("train.monitor.csv", 0, (1, 10, 5, True, "a"), header="r,l,t,is_success,level")
    monitor("eval.monitor.csv", 0.5, (2, 10, 5))
    monitor("dqn_seed10.monitor.csv", 1, (3, 10, 5))
    monitor("dqn_seed11.monitor.csv", 1.5, (4, 10, 5))
    monitor("again/0.monitor.csv", 100, (5, 10, 5))
    monitor("again/1.monitor.csv", 2, (6, 10, 5))  # left by an earlier training
    cli(*IMPORT)
    names = ["again/0", "again/1", "dqn_seed10", "dqn_seed11", "eval", "train"]
    assert [row[:2] for row in returns(db)] == [(name, 10) for name in names]
    assert ask(db, "SELECT value FROM v_curves WHERE name = 'is_success'") == [(1,)]


def test_numbered_files_that_may_be_either_are_left_out_until_told(db, cli):
    monitor("run1.monitor.csv", 0, (1, 10, 5))
    monitor("run2.monitor.csv", 1, (2, 10, 5))
    assert "--vectorised if they are" in cli(*IMPORT, status=1).err
    cli(*IMPORT, "--separate")
    assert returns(db) == [("run1", 10, 1), ("run2", 10, 2)]


def test_a_resumed_training_goes_on_though_its_clock_starts_again(db, cli):
    monitor("env_0.monitor.csv", 0, (1, 10, 5), (3, 10, 1))
    monitor("env_1.monitor.csv", 0.1, (2, 10, 5), (4, 10, 2))
    cli(*IMPORT, "--vectorised")
    assert returns(db) == [("env", 10 * n, n) for n in (1, 2, 3, 4)]


def test_a_damaged_file_leaves_out_its_folder_and_no_other(db, cli):
    monitor("a/monitor.csv", 0, (1, 10, 5))
    monitor("b/0.monitor.csv", 1, (1, 10, 5))
    monitor("b/1.monitor.csv", 1, (1, 10, 5), (2, 1))
    assert "1.monitor.csv, line 4: expected 3 cells" in cli(*IMPORT, status=1).err
    assert returns(db) == [("a", 10, 1)]
    assert "has no monitor files" in cli("import", "monitor", "none", "--study=s", status=2).err
