"""Every example runs, by the command that its own docstring gives."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest

from tests.support.data import ask
from tests.test_install import ROOT, call

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
COMMANDS = [
    (file.name, command)
    for file in sorted(EXAMPLES.glob("*.py"))
    for command in re.findall(r"^worldlab (run .*)", file.read_text(), re.M)
]
SHORTER = {
    "action-order": ["updates=2"],
    "constraints": ["learned.updates=2"],
    "fusion": ["updates=2", "belief=point", "executor.updates=300"],
}


@pytest.mark.parametrize(("file", "command"), COMMANDS)
def test_a_model_named_on_the_command_line_stands_beside_the_baselines(cli, file, command):
    shutil.copy(EXAMPLES / file, file)
    arguments = shlex.split(command)
    name = re.search(r"model=\w+:(\w+)", command)[1]
    assert (
        name
        in cli(
            *arguments, "--seeds", "0", *(f"--set={s}" for s in SHORTER.get(arguments[1], []))
        ).out
    )
    errors = ask(
        None,
        f"SELECT value FROM v_results WHERE method LIKE '{name}%' AND metric = 'nmse' "
        f"OR method LIKE '{name}%' AND metric IN ('nmmse', 'trajectory_error')",
    )
    assert errors
    assert np.isfinite(errors).all()


@pytest.mark.parametrize(
    ("file", "shown"), [("encoder.py", "mine/linear"), ("tracker.py", "Tracker")]
)
def test_a_script_evaluates_its_model(file, shown):
    assert shown in call(sys.executable, EXAMPLES / file)


def test_the_docs_show_the_tracker_as_it_is():
    source = (EXAMPLES / "tracker.py").read_text()
    assert source[source.index("from collections") :] in (ROOT / "docs/your-model.md").read_text()
