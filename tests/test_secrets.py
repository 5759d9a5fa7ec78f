"""Made-up secrets, spilt in every way, are in no byte that worldlab writes."""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import worldlab
from tests.runners.worker.test_commands import project
from tests.support.data import ask
from tests.support.tracking import commit_all, spooled, track
from worldlab.core.settings import masks

# In two parts, so that this file holds nothing that looks like a key.
HF = "hf_" + "MadeUp0123456789abcdefMadeUp012345"
FLAG, SETTING, LATER, VARIABLE, OLD, NEW, URL = (
    f"{each}-m4de-up-0001" for each in ("flag", "setting", "later", "variable", "old", "new", "url")
)
EVERY = (HF, FLAG, SETTING, LATER, VARIABLE, OLD, NEW, URL)
SPILL = f"""
import os, sys, worldlab
config = {{'lr': 0.1, 'wandb_api_key': {SETTING!r}, 'data': 'https://me:{URL}@example.org/d'}}
seed, variable = int(sys.argv[-1]), os.environ['MY_SERVICE_TOKEN']
with worldlab.track('s', config, seed=seed, notes=f'with {{variable}}') as run:
    assert run.config.wandb_api_key == {SETTING!r}
    run.config.update(hub={{'token': {LATER!r}}})
    run.tag(said=sys.argv[2])
    print(sys.argv[2], config, run.config.hub['token'], {HF!r}, *open('.env').read().split('='))
    print(variable[:9], end=''); run.flush(); print(variable[9:])
    run.result('loss', 1, better='lower')
    if seed:
        raise RuntimeError(f'refused {{variable}}')
"""


@pytest.fixture(autouse=True)
def _forgetful(monkeypatch):
    monkeypatch.setattr(masks, "_known", ())


def spill(seed, first=""):
    """Run the script, which is not committed, beside an edited .env."""
    if not Path(".env").exists():
        Path(".env").write_text(f"SERVICE_PASSWORD={OLD}\n")
        Path(".gitignore").write_text("lab.db*\n")
        commit_all()
        Path(".env").write_text(f"SERVICE_PASSWORD={NEW}\n")
    Path("train.py").write_text(first + SPILL)
    command = [sys.executable, "train.py", "--hf-token", FLAG, str(seed)]
    environment = os.environ | {"MY_SERVICE_TOKEN": VARIABLE}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, VARIABLE in done.stdout) == (seed, True), done.stderr


def leaked(*patterns):
    files = [file for each in patterns for file in Path().glob(each) if file.is_file()]
    assert files
    return {secret for secret in EVERY for file in files if secret.encode() in file.read_bytes()}


@contextmanager
def as_before():
    """Store as a release that masked nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("worldlab.runners.tracking.sending.session.masked", lambda changes: changes)
        patch.setattr("worldlab.db.write.tracked.shared_settings", lambda config, *_: config)
        patch.setattr(masks, "refuse_secrets", id)
        patch.setattr(masks, "line_of_secret", lambda _: None)
        yield


@pytest.mark.slow
def test_no_secret_is_in_the_database_the_spool_a_backup_or_a_report(db, cli):
    # A copy of each file of the spool, made as it is about to be deleted.
    os.mkdir("seen")
    watch = """import os, shutil, sys
def copy(event, paths):
    if event == 'os.remove' and os.environ['WORLDLAB_SPOOL'] in str(paths[0]):
        shutil.copy(paths[0], 'seen')
sys.addaudithook(copy)
"""
    spill(0, watch), spill(1, watch)
    cli("db", "backup", "copy.db"), cli("report", "s", "--out", "report")
    assert leaked("lab.db*", "seen/*", "copy.db", "report/**/*") == set()
    assert list(Path("seen").glob("*.artifact")) and not spooled()

    config, command, error = ask(db, "SELECT config, command, error FROM runs WHERE seed = 1")[0]
    masked = {"wandb_api_key": "***", "hub": {"token": "***"}}
    assert json.loads(config) == {"lr": 0.1, "data": "https://me:***@example.org/d"} | masked
    assert (command, error) == ("python train.py --hf-token *** 1", "RuntimeError: refused ***")
    lab = worldlab.open()
    assert b"+SERVICE_PASSWORD=***\n" in lab.artifact(lab.runs().run_id[0], "uncommitted.patch")


@pytest.mark.slow
@pytest.mark.both_databases
def test_one_command_masks_what_is_already_stored(db, db_kind, cli, monkeypatch):
    before = """import worldlab.db.write.tracked as t
import worldlab.runners.tracking.sending.session as s
from worldlab.core.settings import masks
s.masked, masks.text, masks.patch = lambda each: each, lambda each, _: each, lambda each: each
t.shared_settings = lambda config, *_: config
"""
    spill(0, before), spill(1, before)
    cli("db", "backup", "before.db"), cli("report", "s", "--out", "report")
    assert (leaked("before.db"), leaked("report/**/*")) == (set(EVERY), set())

    monkeypatch.setenv("MY_SERVICE_TOKEN", VARIABLE)
    assert "Masked secrets in 2 runs." in cli("db", "mask").err
    cli("db", "backup", "after.db"), cli("db", "check")
    assert leaked("lab.db*", "after.db") == set()
    if db_kind == "postgresql":
        whole = "SELECT pg_read_binary_file(pg_relation_filepath('{}'))"
        files = [ask(db, whole.format(table))[0][0] for table in ("runs", "params", "logs")]
        assert not [secret for secret in EVERY for file in files if secret.encode() in file]
    assert "Masked secrets in 0 runs." in cli("db", "mask").err
    track("s", {"lr": 0.1, "data": "https://me:another-0ne@example.org/d"}, 2)
    assert len(ask(db, "SELECT DISTINCT config_hash FROM v_runs")) == 1


def test_masking_says_so_when_a_reader_keeps_the_old_bytes(db, cli, monkeypatch):
    monkeypatch.setattr("worldlab.db.engine.database.BUSY_TIMEOUT_SECONDS", 0.05)
    with as_before():
        track("s", {"api_key": SETTING})
    with closing(sqlite3.connect(db)) as reader:
        reader.executescript("BEGIN; SELECT * FROM runs")
        assert "another process is reading it" in cli("db", "mask", status=2).err
    cli("db", "mask")
    assert leaked("lab.db*") == set()


@pytest.mark.slow
def test_a_file_of_an_earlier_release_is_masked_as_it_is_merged(db, cli):
    released = Path(__file__).parent / "migrations/released/0003.db.gz"
    Path("old.db").write_bytes(gzip.decompress(released.read_bytes()))
    with closing(sqlite3.connect("old.db")) as old, old:
        old.execute("UPDATE runs SET notes = ?", [f"It ran with {HF}"])
    cli("db", "merge", "old.db")
    assert (leaked("old.db"), leaked("lab.db*")) == ({HF}, set())


def test_runs_with_different_keys_or_none_are_seeds_of_one_config(db):
    for seed, token in enumerate([FLAG, HF, None]):
        track("s", {"lr": 1, "hub_token": token}, seed, results={"loss": seed})
    assert worldlab.open().table("s").frame[["value", "n"]].values.tolist() == [[1, 3]]


def test_ordinary_configs_are_stored_unchanged(db):
    config = {
        **{"tokenizer": "meta-llama/Llama-3.1-8B", "max_tokens": 512, "key_dim": 64},
        **{"pad_token": "<pad>", "eos_token": "<|reserved_special_token_0|>", "token": "[CLS]"},
        **{"hub_token": None, "push_to_hub_token": "<PUSH_TO_HUB_TOKEN>", "use_auth_token": True},
        **{"include_tokens_per_second": False, "pad_token_id": 0, "key": "observation.state"},
        **{"scene_token": "cc8c0bf57f984915a77078b10eb33198", "image_key": "agentview_rgb_128"},
        **{"revision": "5f0b02c75b57c5855da9ae460ce51323ea669d8a", "secret": "red"},
        **{"weights_key": "5f0b02c75b57c5855da9ae460ce51323", "pass": "forward"},
        "model": {"_target_": "sk-learn-random-forest-100-trees", "api_key": "${oc.env:KEY}"},
        "data": {"url": "https://example.org:8080/a@b", "credentials": "~/.config/gcs.json"},
        "overrides": ["--max-tokens", "512", "tokenizer=gpt2", "+model.key_dim=64"],
    }
    track("s", config)
    assert json.loads(ask(db, "SELECT config FROM runs")[0][0]) == config


@pytest.mark.parametrize(
    "line",
    [
        "python t.py --password {word} --lr 1",
        "python t.py db.password={word} lr=1",
        "python t.py '--api-key={key}' --token {key}",
        "export PGPASSWORD={word}",
        "Namespace(hf_token='{word}', lr=1)",
        '{{"apiKey": "{word}", "lr": 1}}',
        "  wandb_api_key: {key}",
        "os.environ['WANDB_API_KEY'] = '{key}'",
        "wandb.login(key='{key}')",
        "GET /v1?access_token={key} failed",
        "Authorization: Bearer {key}",
        "-----BEGIN PRIVATE KEY-----\n+{key}\n+-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_in_text_is_known_by_what_comes_before_it(line):
    spilt = line.format(word="hunter", key="0123456789abcdef" * 2)
    assert masks.text(spilt) == line.format(word="***", key="***")


def test_code_and_prose_about_secrets_are_left_alone():
    code = """client = Client(
    api_key=api_key
)
login(token=args.hf_token, password=getpass())
api_key: Optional[str] = os.environ["API_KEY"]
HF_TOKEN=$HF_TOKEN python train.py --hf-token "$HF_TOKEN"
parser.add_argument("--api-key", help="Your API key: see the docs")
if password == "": print("Wrong password: try again")
"""
    assert masks.text(code) == code


@pytest.fixture
def in_a_project(db, monkeypatch):
    os.mkdir("project")
    monkeypatch.chdir("project")


@pytest.mark.usefixtures("in_a_project")
def test_what_is_queued_is_refused_rather_than_run_with_a_masked_value(db, cli):
    project("", "--hf-token", "{t}", rest=f"[config]\nt = {FLAG!r}")
    model = ["--set", "model.object=mine:make", "--set", f"model.args.api_key={FLAG}"]
    said = [cli("submit", "s.toml", status=2).err]
    said.append(cli("submit", "open-loop", "--set=env=Pendulum-v1", *model, status=2).err)
    Path(".env").write_text(f"# Ours\nSERVICE_PASSWORD={OLD}\n")
    project("")
    said.append(cli("submit", "s.toml", status=2).err)
    assert "Line 2 of .env holds a secret" in said[-1]
    assert all("worker's environment" in each and "m4de" not in each for each in said), said
    assert ask(db, "SELECT 1 FROM runs") == []
    Path(".env").write_text(f"SERVICE_PASSWORD={OLD} # pragma: allowlist secret\n")
    cli("submit", "s.toml")


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_project")
def test_a_worker_masks_its_own_secrets_and_runs_nothing_that_was_masked(db, cli, monkeypatch):
    Path(".env").write_text(f"SERVICE_PASSWORD={OLD}\n")
    project("", "--hf-token", FLAG)
    with as_before():
        cli("submit", "s.toml", "--study", "old")
    cli("db", "mask")
    os.remove(".env")
    project(
        "import os, time, worldlab\nkey = os.environ['MY_SERVICE_TOKEN']\n"
        "os.write(1, key[:9].encode()); worldlab.track(config={'with': key}).flush()\n"
        "os.write(1, key[9:].encode() + b'\\n'); raise RuntimeError(key)"
    )
    cli("submit", "s.toml")
    monkeypatch.setenv("MY_SERVICE_TOKEN", VARIABLE)
    cli("worker", "--until-empty", "--allow-commands", status=1)
    errors = dict(ask(db, "SELECT study, error FROM v_runs WHERE status = 'failed'"))
    assert "has been masked" in errors["old"] and errors["s"].endswith("RuntimeError: ***")
    assert leaked("../lab.db*") == set()


def test_imports_and_edits_are_masked_too(db, cli):
    Path("old.csv").write_text(f"api_key,seed,loss\n{SETTING},0,1\n{LATER},1,3\n")
    columns = ["--study", "s", "--setting", "api_key", "--seed", "seed", "--metric", "loss"]
    cli("import", "csv", "old.csv", *columns)
    lab = worldlab.open()
    cli("edit", lab.runs().run_id[0], "--notes", f"It ran with {HF}", f"--add-tag=password={OLD}")
    assert lab.table("s").frame[["value", "n"]].values.tolist() == [[2, 2]]
    assert leaked("lab.db*") == set()


def test_a_run_resumes_with_another_key_and_folder_and_its_script_keeps_the_key(db):
    first = track("s", {"lr": 1, "hub": {"token": FLAG}, "output_dir": "a"})
    config = {"lr": 1, "hub": {"token": LATER}, "output_dir": "b"}
    with worldlab.track(config=config, resume=first) as run:
        assert run.config.hub["token"] == LATER
    assert leaked("lab.db*") == set()
