"""What we use of Streamlit beyond its public interface. Pass these before raising its cap."""

import inspect
import re
from importlib.metadata import version
from pathlib import Path

from packaging.specifiers import SpecifierSet
from streamlit import net_util
from streamlit.web import cli
from streamlit.web.server import server_util

ROOT = Path(__file__).parents[3]


def test_the_lookups_that_we_switch_off_are_still_the_ones_that_it_makes():
    assert callable(cli.main)
    for name in ("get_external_ip", "get_internal_ip"):
        assert callable(getattr(net_util, name))
        assert f"net_util.{name}" in inspect.getsource(server_util)


def test_no_newer_streamlit_than_the_tested_one_can_be_installed():
    allowed = re.search(r'"streamlit\[auth\](.*)"', (ROOT / "pyproject.toml").read_text())[1]
    major, minor, _ = map(int, version("streamlit").split("."))
    assert f"{major}.{minor + 1}" not in SpecifierSet(allowed)
