"""Pages of the full database, each drawn once for all the tests that only read it."""

from functools import cache

import pytest

from tests.support.app import Page


@cache
def _drawn(database, address):
    return Page(address)


@pytest.fixture
def full_page(full):
    """The page at an address. Leave its widgets alone."""
    return lambda address: _drawn(full, address)
