"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from .surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))

# A preset may be retuned, while a stored config keeps its hash.
_EXECUTORS = [
    "methods=['shared-step', 'whole-program', 'shared-step-responses']",
    "shared_step={activation = 'relu', learning_rate = 0.006}",
    "whole_program={activation = 'silu', learning_rate = 0.006}",
    "shared_ode.activation=relu",
]
AS_THEY_WERE = {
    "356b2c5": {
        "action-order": _EXECUTORS,
        "fusion": [f"executor.{each}" for each in _EXECUTORS],
    }
}


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_every_command_option_name_column_and_hash_of_a_release_is_still_there(cli, release):
    now = surface(lambda *arguments: cli(*arguments).out, AS_THEY_WERE.get(release.stem, {}))
    for kind, then in json.loads(release.read_text()).items():
        assert then
        assert sorted(set(then) - set(now[kind])) == [], kind
