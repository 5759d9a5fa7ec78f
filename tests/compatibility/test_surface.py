"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from .surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_every_command_option_name_column_and_hash_of_a_release_is_still_there(cli, release):
    now = surface(lambda *arguments: cli(*arguments).out)
    for kind, then in json.loads(release.read_text()).items():
        assert then
        assert sorted(set(then) - set(now[kind])) == [], kind
