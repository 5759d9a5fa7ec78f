"""In CI no test is skipped unseen."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
def test_import(): pytest.importorskip("absent")
@pytest.mark.skipif(True, reason="marked")
def test_marked(): pass
def test_excused(): pytest.skip("DATA is not set")
"""


@pytest.mark.slow
def test_every_kind_of_skip_fails_unless_it_is_excused_by_name():
    Path("test_each.py").write_text(TESTS)
    Path("test_whole.py").write_text("import pytest\npytest.importorskip('absent')")
    options = ["--no-skips", "--may-lack=DATA", "--continue-on-collection-errors"]
    plain = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.skips", *options]
    done = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 1 and "1 failed, 1 skipped, 2 errors" in done.stdout
