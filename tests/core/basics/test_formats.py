import csv
import io
import json
import math

import pytest
from markdown_it import MarkdownIt

from tests.support.programs import pdflatex
from worldlab.core.basics import formats


def test_csv_keeps_every_digit_and_defuses_formulas():
    text = formats.to_csv(["=a", "b"], [["=1+1", -0.1 - 0.2], ['x,"y"\n', None]])
    assert list(csv.reader(io.StringIO(text))) == [
        ["'=a", "b"],
        ["'=1+1", "-0.30000000000000004"],
        ['x,"y"\n', ""],
    ]


def test_json_stays_valid_with_infinity():
    assert json.loads(formats.to_json(["a"], [[math.inf], [None]])) == [{"a": "inf"}, {"a": None}]


def test_markdown_shows_text_as_text():
    html = MarkdownIt().enable("table").render(formats.to_markdown(["h"], [["<b>|*x*[a](b)"]]))
    assert "<td>&lt;b&gt;|*x*[a](b)</td>" in html


def test_latex_escapes_its_special_characters():
    assert r"a\_b\&c\%\textbackslash{} &  \\" in formats.to_latex(["a", "b"], [["a_b&c%\\", None]])


@pytest.mark.slow
def test_pdflatex_sets_any_character_with_no_package():
    assert formats.latex_text("Σ ≈ Ж") == r"$\Sigma$ $\approx$ (U+0416)"
    assert formats.latex_text("Dreamer\u00a0V3, 5\u202fms") == r"Dreamer~V3, 5\,ms"
    pdflatex("\n".join(formats.latex_text(f"a{chr(point)}b") for point in range(0x2300)))
