import fcntl
import gc
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

# Some tests fork workers from this process, which is safe only while it has no thread pool.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # as the command sets it, before torch loads

import pytest
from hypothesis import HealthCheck, settings

from tests.support import everything
from tests.support.programs import Postgres
from worldlab.db.admin.merging import merge
from worldlab.db.engine import migrate
from worldlab.db.engine.migrate import open_database
from worldlab.runners.cli import main
from worldlab.runners.tracking import notices

pytest_plugins = ["tests.support.skips"]

PLUGIN = str(Path(__file__).parent / "support" / "plugin")
sys.path.append(PLUGIN)
os.environ["PYTHONPATH"] = PLUGIN
os.environ.pop("WORLDLAB_DB", None)
# Each test has a cache of its own, but for downloaded models.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
# Started in the background, this process ignores SIGINT, and so would the children that tests stop.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


# Tests that share something large go to one worker, so that it is made once.
SHARED = {
    "browser": "browser",
    "installed": "installed",
    "dinov2": "transformers",
    "full_page": "pages",
}
# These, and tests marked `both_databases`, run on PostgreSQL too.
OF_THE_DATABASE = ("tests/db/", "tests/migrations/")
# The quick subset tries only these there.
QUICK_ON_BOTH = ("tests/db/queue/", "tests/db/test_views.py", "tests/migrations/test_schema.py")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    on_both = test.nodeid.startswith(OF_THE_DATABASE) or test.get_closest_marker("both_databases")
    if on_both and "db_kind" in metafunc.fixturenames:
        marks = () if test.nodeid.startswith(QUICK_ON_BOTH) else pytest.mark.slow
        metafunc.parametrize("db_kind", ["sqlite", pytest.param("postgresql", marks=marks)])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in set(SHARED) & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(SHARED[fixture]))


def pytest_collection_finish():
    """Python would search torch and the other libraries for garbage again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def beside(tmp_path_factory):
    return tmp_path_factory.mktemp("beside")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, beside, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("WORLDLAB_SPOOL", "WORLDLAB_WORK", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, tempfile.mkdtemp(dir=beside))
    monkeypatch.setattr(sys, "path", list(sys.path))
    imported = set(sys.modules)
    yield
    notices.waiting.clear()
    # Many tests write a module called `mine`, and each must import its own.
    for name in set(sys.modules) - imported:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if file and Path(file).is_relative_to(tmp_path):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    """The other tests have the other cores, and a run's threads would only wait for each other."""
    monkeypatch.setattr("worldlab.runners.worker.settings.cores", lambda: 1)


@pytest.fixture(scope="session")
def postgres():
    """Autovacuum would visit the database of every test that is over, once a minute."""
    lean = {"autovacuum": "off", "wal_level": "minimal", "max_wal_senders": 0}
    with closing(Postgres(**lean)) as server:
        yield server


@pytest.fixture(scope="session")
def empty_sqlite(tmp_path_factory):
    open_database(where := tmp_path_factory.mktemp("empty") / "lab.db", create=True).close()
    return where


@pytest.fixture(scope="session")
def sqlite_schema(empty_sqlite):
    with closing(sqlite3.connect(empty_sqlite)) as empty:
        made = [sql for (sql,) in empty.execute("SELECT sql FROM sqlite_master ORDER BY rowid")]
        return [*filter(None, made), *(sql for sql in empty.iterdump() if sql.startswith("INSERT"))]


@pytest.fixture(autouse=True)
def _schema_at_once(request, sqlite_schema, monkeypatch):
    """A new SQLite file skips the schema's history, but in tests of the database itself."""

    def apply(database, through_history=migrate.apply_revisions):
        if database.location.path:
            migrate._use_wal(database)
            with database.write() as connection:
                if not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                    for statement in sqlite_schema:
                        connection.exec_driver_sql(statement)
                    return
        through_history(database)

    if not request.node.nodeid.startswith(OF_THE_DATABASE):
        monkeypatch.setattr(migrate, "apply_revisions", apply)


@pytest.fixture(scope="session")
def empty_postgresql(postgres):
    open_database(where := postgres.new_database(), create=True).close()
    return where


@pytest.fixture
def db_kind():
    return "sqlite"


@pytest.fixture
def db(request, db_kind, tmp_path, monkeypatch):
    """Where a database is, with no rows; commands find it through the environment.

    Its schema is a copy, which is much quicker than migrating. A test marked `no_schema` gets none.
    """
    like = None
    if not request.node.get_closest_marker("no_schema"):
        like = request.getfixturevalue(f"empty_{db_kind}")
    where = str(tmp_path / "lab.db")
    if db_kind == "postgresql":
        where = request.getfixturevalue("postgres").new_database(like)
    elif like:
        shutil.copy(like, where)
    monkeypatch.setenv("WORLDLAB_DB", where)
    return where


@pytest.fixture
def database(db):
    with closing(open_database(db, create=True)) as opened:
        yield opened


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["worldlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        assert (exited.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("WORLDLAB_TEST_DATA"):
        pytest.skip("WORLDLAB_TEST_DATA does not name a folder of reference data")
    return Path(__file__).parents[1] / os.environ["WORLDLAB_TEST_DATA"]


@pytest.fixture(scope="session")
def dinov2():
    """The name of a real encoder, once it has been downloaded."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        for file in ("config.json", "preprocessor_config.json", "model.safetensors"):
            hub.hf_hub_download("facebook/dinov2-small", file)
    except OSError as error:
        pytest.skip(f"facebook/dinov2-small cannot be downloaded: {error}")
    return "facebook/dinov2-small"


@pytest.fixture(scope="session")
def full_sqlite(tmp_path_factory, worker_id):
    """The first of pytest's workers to need it fills it for them all."""
    base = tmp_path_factory.getbasetemp()
    file = (base if worker_id == "master" else base.parent) / "everything.db"
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not file.exists():
            everything.fill(file, tmp_path_factory.mktemp("filling"))
    return str(file)


@pytest.fixture(scope="session")
def full_postgresql(postgres, full_sqlite):
    where = postgres.new_database()
    with (
        closing(open_database(full_sqlite)) as source,
        closing(open_database(where, create=True)) as target,
    ):
        merge(source, target)
    return where


@pytest.fixture
def full(request, db_kind, monkeypatch):
    """A database that has a study of every experiment. Only read it."""
    monkeypatch.setenv("WORLDLAB_DB", where := request.getfixturevalue(f"full_{db_kind}"))
    return where


@pytest.fixture(scope="session")
def mini_release(tmp_path_factory):
    """A zip of ten generated surfaces, with short recordings under a quarter of the conditions."""
    from tests.support import haptic

    folder = tmp_path_factory.mktemp("mini")
    some = {"conditions": haptic.CONDITIONS[::4], "folders": ("accel", "audio")}
    haptic.generate(folder / "files", "mini", range(0, 118, 12), seconds=0.8, **some)
    return haptic.zipped(folder / "files", folder / "mini.zip")
