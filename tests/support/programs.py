"""Real programs for the tests: a throw-away PostgreSQL, and worldlab in a process of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType
from unittest import mock

import psutil
import psycopg
import pytest
from sqlalchemy import update

from worldlab.db import schema
from worldlab.runners.cli import main

PASSWORD = "s3cr3t-Pw"
WORLDLAB = [sys.executable, "-P", "-m", "worldlab"]


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        f"{name} is not installed"
    )


def compile_latex(file):
    """What pdflatex prints, if it succeeds."""
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", file]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def pdflatex(body):
    """The same for an article with this body, which may use booktabs."""
    start = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}"
    Path("paper.tex").write_text(f"{start}\n{body}\\end{{document}}")
    return compile_latex("paper.tex")


def unshare(*options):
    """The start of a command that runs in namespaces of its own."""
    command = [program("unshare"), *options]
    if os.geteuid() or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("making namespaces takes root")
    return command


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@contextmanager
def started(*arguments, code=None, **options):
    command = [sys.executable, "-c", code] if code else WORLDLAB
    process = subprocess.Popen([*command, *map(str, arguments)], text=True, **options)
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


@contextmanager
def forked(*arguments):
    """A command in a copy of this process, which has the libraries loaded already."""
    if not (pid := os.fork()):
        try:
            sys.argv = ["worldlab", *map(str, arguments)]
            main()
        except SystemExit as exited:
            os._exit(exited.code or 0)
        finally:
            traceback.print_exc(file=sys.__stderr__)
            os._exit(70)
    process = psutil.Process(pid)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            try:
                process.wait(20)
            except psutil.TimeoutExpired:
                process.kill()
                raise


def expire_leases(database):
    """As if whoever holds a run had been silent for too long."""
    running = update(schema.runs).filter_by(status="running")
    with database.write() as connection:
        connection.execute(running.values(lease_expires_at=0))


@contextmanager
def paused(process, database):
    """Stop a worker or script between two of its writes: within one, it would keep its lock."""
    with database.write() as connection:
        connection.execute(update(schema.runs).values(progress=schema.runs.c.progress))
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class S3:
    """SeaweedFS on loopback, with one bucket, which only the keys of `environment` can use.

    A large write waits until the server is 15 s old.
    """

    environment = MappingProxyType(
        {
            "AWS_ACCESS_KEY_ID": "lab",
            "AWS_SECRET_ACCESS_KEY": "the-S3-secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    )

    def __init__(self):
        self.program = os.environ.get("WORLDLAB_TEST_WEED") or shutil.which("weed")
        if not self.program:
            pytest.skip("SeaweedFS is not installed, and WORLDLAB_TEST_WEED does not name its weed")
        self.folder = Path(tempfile.mkdtemp(prefix="worldlab-s3-"))
        parts = [f"{part}.port" for part in ("master", "volume", "filer", "s3")]
        with ExitStack() as taken:
            listen = partial(socket.create_server, ("127.0.0.1", 0))
            names = [*parts, *(f"{part}.grpc" for part in parts)]
            self.ports = {name: taken.enter_context(listen()).getsockname()[1] for name in names}
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        key, secret, *_ = self.environment.values()
        keys = [{"accessKey": key, "secretKey": secret}]
        user = {"name": "lab", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "users.json").write_text(json.dumps({"identities": [user]}))
        self.start()

    def start(self):
        options = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
        options |= {"s3.config": "users.json", "s3.port.iceberg": 0, "s3.iam": "false"}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        # So that it elects itself the leader at once.
        options |= {"master.raftHashicorp": "true", "master.raftBootstrap": "true"}
        options |= {"master.electionTimeout": "50ms", "master.heartbeatInterval": "20ms"}
        options |= {"dir": ".", "volume.max": 30, "volume.preStopSeconds": 0, **self.ports}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.program, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())],
                cwd=self.folder,
                env={"HOME": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        until(lambda: answers(self.ports["s3.port"]))
        self.files().create_dir("bucket")

    def files(self):
        from pyarrow import fs

        key, secret, region, _ = self.environment.values()
        with mock.patch.dict(os.environ, self.environment):
            keys = {"access_key": key, "secret_key": secret, "region": region}
            return fs.S3FileSystem(
                **keys, endpoint_override=self.endpoint, allow_bucket_creation=True
            )

    def url(self, prefix):
        return f"s3://bucket/{prefix}?endpoint={self.endpoint}&region=us-east-1"

    def stop(self):
        self.process.kill()
        self.process.wait()
        for part in ("master", "volume", "filer", "s3"):
            left = f"/tmp/seaweedfs-{part}-grpc-{self.ports[f'{part}.port.grpc']}.sock"
            Path(left).unlink(missing_ok=True)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres:
    def __init__(self, durable=False, **settings):
        self.durable, self.settings = durable, settings
        found = shutil.which("pg_config") and subprocess.getoutput("pg_config --bindir")
        self.programs = Path(found or Path(shutil.which("initdb") or "/absent").parent)
        if not (self.programs / "initdb").exists():
            pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="worldlab-pg-")), free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(PASSWORD)
        self._run(
            "initdb",
            "-U",
            "lab",
            "--pwfile=password",
            "-A",
            "md5",  # SCRAM is slow on purpose, and the tests connect thousands of times
            "-E",
            "UTF8",
            "--no-sync",
        )
        self.start()

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={self.durable}"
        # The dashboard keeps its database open, and each test of a page gives it another.
        options += " -c max_connections=500"
        options += "".join(f" -c {name}={value}" for name, value in self.settings.items())
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://lab:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self, like=None):
        """An empty database, or a copy of the one at the address `like`."""
        template = like.rpartition("/")[2] if like else "template1"
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            if like:  # nobody may be connected to a database while it is copied
                end = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                connection.execute(f"{end} WHERE datname = %s", [template])
            # It takes half as long as the way that version 15 made the default.
            how = "STRATEGY file_copy" if connection.info.server_version >= 150000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {how}")
        return self.url(name)
