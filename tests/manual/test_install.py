"""What users install: each route must work away from the checkout, beside their own core.py."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.manual import PAGES, ROOT, follow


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
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "*.db*"),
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


@pytest.fixture(scope="module")
def building(tmp_path_factory):
    """Variables that lend what the project declares that its build needs, fetched once."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    folder = tmp_path_factory.mktemp("backend")
    call(sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder, *needed)
    return os.environ | {"PYTHONPATH": str(folder)}


def pip_install(target, programs, building):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    call(*pip, "install", *options, target, env=building)


def install(target, folder, building):
    """The site-packages of a new environment that has only our release."""
    call(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    pip_install(target, folder / "env/bin", building)
    (packages,) = (folder / "env/lib").glob("*/site-packages")
    return packages


@pytest.fixture(scope="module")
def installed(source, building):
    """The programs of an environment that has our wheel, and borrows only what that requires."""
    folder = source.parent
    build = [sys.executable, "-m", "build", "--no-isolation"]  # through the sdist
    call(*build, "--outdir", folder / "dist", source, env=building)
    (wheel,) = (folder / "dist").glob("*.whl")
    packages, programs = install(wheel, folder, building), folder / "env/bin"
    lend_requirements(packages)
    where = call(
        programs / "python", "-c", "import worldlab.db; print(worldlab.db.__file__)", cwd=folder
    )
    assert Path(where).is_relative_to(packages)
    return programs


def release_in(packages):
    (release,) = metadata.distributions(name="worldlab", path=[str(packages)])
    return release


def lend_requirements(packages):
    """Link in what the release requires, and nothing else that is installed."""
    waiting, seen = [(release_in(packages), "")], set()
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
def test_the_tutorial_runs_from_a_wheel_beside_the_users_own_modules(installed, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name in ("core", "db", "runners", "migrations", "dashboard"):
        Path(f"{name}.py").write_text("raise RuntimeError('this is the user\\'s own')")
    has = "from importlib.util import find_spec as f; print(f('pygame'), f('pytest'))"
    assert call(installed / "python", "-c", has).split() == ["None", "None"]
    follow("tutorial", programs=installed)
    assert Path("dev.png").exists() and Path("generated/tables/errors.tex").exists()
    assert "succeeded" in call(installed / "python", "-m", "worldlab", "runs")


@pytest.mark.slow
def test_the_wheel_has_every_extra_that_the_manual_names(installed):
    named = {
        e
        for each in re.findall(r"(?:worldlab|'\.)\[([\w,]+)]", "".join(PAGES.values()))
        for e in each.split(",")
    }
    (packages,) = installed.parent.glob("lib/*/site-packages")
    assert named and named <= set(release_in(packages).metadata.get_all("Provides-Extra"))


@pytest.mark.slow
def test_a_git_url_installs_the_same_files_as_the_wheel(source, installed, building, tmp_path):
    def files(environment):
        (package,) = environment.glob("lib/*/site-packages/worldlab")
        found = (file for file in package.rglob("*.*") if file.suffix != ".pyc")
        return {str(file.relative_to(package)): file.read_bytes() for file in found}

    install(f"git+{source.as_uri()}", tmp_path, building)
    assert files(tmp_path / "env") == files(installed.parent)
    assert {
        "db/views.sql",
        "dashboard/server/navigation.js",
        "docs/views.md",
        "db/sql/queries/order-errors.sql",
    } < {*files(installed.parent)}
    assert (tmp_path / "env/bin/worldlab").exists()


@pytest.mark.slow
def test_an_experiment_from_the_users_own_package_is_found_and_run(installed, building):
    source = shutil.copytree(ROOT / "examples/own_experiment", "source")
    pip_install(Path(source).resolve(), installed, building)
    assert "holds          Learning the drift helps" in call(installed / "worldlab", "run", "drift")
    assert "as smooth as" in call(installed / "worldlab", "experiments")
