"""No public name comes or goes unseen."""

from pathlib import Path

from tests.support.public_names import listing


def test_the_list_of_public_names_is_up_to_date():
    """`make reference` rewrites it. A line that goes needs its upgrade step in CHANGELOG.md."""
    assert listing() == Path(__file__).with_name("public_names.txt").read_text().splitlines()
