"""What users install: each route must work away from the checkout, beside their own core.py."""

import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.data import ask, write_dataset
from tests.support.manual import ROOT, follow

EXTRAS = ("episodes", "gym", "huggingface", "lightning", "mlflow", "slurm", "tensorboard")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def snapshot(folder):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    shutil.copytree(
        ROOT,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "*.db*"),
    )
    for arguments in (["init"], ["add", "."], ["commit", "-m", "snapshot"]):
        call(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            *arguments,
            cwd=folder,
        )
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return snapshot(tmp_path_factory.mktemp("install") / "source")


def install(target, folder):
    """The site-packages of a new environment that has only our release."""
    call(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    programs = folder / "env/bin"
    call(
        sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-deps", target
    )
    (packages,) = (folder / "env/lib").glob("*/site-packages")
    return packages


@pytest.fixture(scope="module")
def installed(source):
    """The programs of an environment that has our wheel, and borrows its dependencies."""
    folder = source.parent
    call(sys.executable, "-m", "build", "--outdir", folder / "dist", source)  # through the sdist
    (wheel,) = (folder / "dist").glob("*.whl")
    packages, programs = install(wheel, folder), folder / "env/bin"
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = call(
        programs / "python", "-c", "import worldlab.db; print(worldlab.db.__file__)", cwd=folder
    )
    assert Path(where).is_relative_to(packages)
    return programs


def lend_requirements(packages, extras):
    """Link in what the release requires with these extras, and nothing else that is installed."""
    (release,) = metadata.distributions(name="worldlab", path=[str(packages)])
    waiting, seen = [(release, extra) for extra in ("", *extras)], set()
    while waiting:
        holder, extra = waiting.pop()
        for needed in map(Requirement, holder.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                fresh = {(needed.name.lower(), each) for each in ("", *needed.extras)} - seen
                waiting += [(metadata.distribution(name), each) for name, each in fresh]
                seen |= fresh
        for top in {file.parts[0] for file in holder.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(holder.locate_file(top))


@pytest.mark.slow
@pytest.mark.parametrize("extras", [(), EXTRAS], ids=["plain", "extras"])
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_tutorial_runs_from_a_release(source, installed, route, extras, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    wheel = next((source.parent / "dist").glob("*.whl"))
    packages = install(wheel if route == "wheel" else f"git+{source.as_uri()}", tmp_path)
    lend_requirements(packages, extras)
    programs = tmp_path / "env/bin"
    has = (
        "from importlib.util import find_spec as f; print(bool(f('gymnasium')), bool(f('pytest')))"
    )
    assert call(programs / "python", "-c", has).split() == [str(bool(extras)), "False"]
    follow("tutorial", programs=programs)
    assert Path("loss.png").exists() and Path("generated/tables/errors.tex").exists()


@pytest.mark.slow
def test_a_git_url_installs_the_same_files_as_the_wheel(source, installed, tmp_path):
    def files(environment):
        (package,) = environment.glob("lib/*/site-packages/worldlab")
        found = (file for file in package.rglob("*.*") if file.suffix != ".pyc")
        return {str(file.relative_to(package)): file.read_bytes() for file in found}

    install(f"git+{source.as_uri()}", tmp_path)
    assert files(tmp_path / "env") == files(installed.parent)
    assert {
        "db/views.sql",
        "dashboard/server/navigation.js",
        "docs/views.md",
        "db/sql/queries/order-errors.sql",
    } < {*files(installed.parent)}
    assert (tmp_path / "env/bin/worldlab").exists()


@pytest.mark.slow
def test_a_release_runs_a_study_beside_the_users_own_modules(installed, tmp_path):
    for name in ("core", "db", "runners", "migrations", "dashboard"):
        Path(f"{name}.py").write_text("raise RuntimeError('this is the user\\'s own')")
    folder = write_dataset(tmp_path).parent
    call(installed / "worldlab", "data", "add", folder / "dataset.toml")
    assert "within_group_gap" in call(
        installed / "python", "-m", "worldlab", "run", folder / "study.toml"
    )
    assert ask(None, "SELECT DISTINCT status FROM v_runs") == [("succeeded",)]
    call(
        installed / "python",
        "-c",
        "import worldlab.dashboard.app, worldlab.dashboard.server.launch",
    )


@pytest.mark.slow
def test_editing_a_model_outside_the_checkout_makes_a_new_run(installed):
    command = [installed / "worldlab", "run", "intervention", "--set", "model=mine:Mine"]
    for slope in ("0.1", "0.1", "0.25"):
        Path("mine.py").write_text(
            f"class Mine:\n def respond(self, data): return {slope} * data['action']"
        )
        call(*command)
    mine = "method = 'Mine' AND metric = 'action_slope' AND axis = ''"
    slopes = f"SELECT value FROM v_results WHERE {mine}"
    assert sorted(value for (value,) in ask(None, slopes)) == pytest.approx([0.1, 0.25])


@pytest.mark.slow
def test_an_experiment_from_the_users_own_package_is_queued_run_and_shown(installed):
    source = shutil.copytree(ROOT / "examples/own_experiment", "source")
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        installed / "python",
        "install",
        Path(source).resolve(),
    )
    worldlab = installed / "worldlab"
    assert "random walk" in call(worldlab, "experiments")
    run_id, _ = call(worldlab, "submit", "drift", "--seeds", "0,1").split()
    call(worldlab, "worker", "--until-empty")
    assert "trend" in call(worldlab, "show", run_id)
    assert "holds          Learning the drift helps" in call(worldlab, "run", "drift")
