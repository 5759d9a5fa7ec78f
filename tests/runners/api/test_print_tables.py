"""Tables as they go into a paper."""

import re

import pytest

import worldlab
from tests.support.programs import pdflatex
from tests.support.tracking import seeds, track
from worldlab.core.basics.errors import InputError

PRINT = {"columns": "env", "percent": True, "decimals": 1, "spread": "sd", "notes": "caption"}


@pytest.fixture
def lab():
    values = {"mlp": [0.04, 0.06], "gru": [0.5, 0.7], "rssm": [0.9, 0.9], "truth": [1, 1]}
    for method, own in values.items():
        budget = {"reads": ["x"], "oracle": method == "truth", "parameters": 9 * len(method)}
        for env in ("CartPole-v1", "Acrobot-v1"):
            how = {"method": method, "better": "higher", "budget": budget}
            config = {"env": env, "model": method.upper()}
            seeds(own, config, metric="success", options={"dataset": env}, **how)
    track(
        config={"env": "Acrobot-v1", "model": "GRU"},
        seed=2,
        status="failed",
        options={"dataset": "Acrobot-v1"},
    )
    return worldlab.open()


def test_a_table_for_print_has_names_order_percent_and_ranks(lab):
    names = {"mlp": "MLP", "success": "Success", "CartPole-v1": "CartPole", "method": "Model"}
    looks = {"names": names, "order": ["rssm", "CartPole-v1"], "arrows": True, "second_best": True}
    caption, title, table = lab.table("s", **PRINT, **looks).to_markdown().split("\n\n")
    assert title == "Success (%) ↑"
    assert table.splitlines() == [
        "| Model | CartPole | Acrobot-v1 |",
        "| --- | --- | --- |",
        "| rssm | **90.0 ± 0.0** | **90.0 ± 0.0** |",
        "| gru | <ins>60.0 ± 14.1</ins> | <ins>60.0 ± 14.1†</ins> |",
        "| MLP | 5.0 ± 1.4 | 5.0 ± 1.4 |",
        "| truth (oracle) | 100.0 ± 0.0 | 100.0 ± 0.0 |",
    ]
    assert "over 2 seeds" in caption and "† n=2, 1 failed." in caption
    assert "The data differ by env. Parameters differ: 36 (rssm); 27 (gru, MLP)." in caption


@pytest.mark.slow
def test_no_option_hides_an_oracle_or_a_failed_seed(lab):
    table = lab.table("s", **PRINT | {"spread": "none"}, names={"truth": "Ours"}, counts="notes")
    for text in (table.to_latex(), table.to_markdown(), table.to_html()):
        shown = re.sub(r"(?m)^%.*", "", text)
        assert "Ours (oracle)" in shown and "1 failed" in shown


@pytest.mark.slow
def test_looks_never_change_the_numbers_for_programs(lab):
    plain = lab.table("s", columns="env", spread="sd").frame
    assert lab.table("s", **PRINT, names={"mlp": "MLP"}).frame.equals(plain)
    assert set(plain.model) == {"MLP", "GRU", "RSSM", "TRUTH"}


@pytest.mark.slow
def test_a_setting_makes_a_column_unless_it_only_repeats_the_method(lab):
    assert lab.table("s", columns="env").to_markdown().startswith("| method | env=Acrobot-v1 succ")
    assert lab.table("s", rows="model").to_markdown().startswith("| model | method |")
    for method, width in (("small", 8), ("large", 64)):
        seeds([1], {"width": width}, study="t", method=method)
    assert lab.table("t").to_markdown().startswith("| method | width |")


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ({"spread": "sd", "spread_as": "brackets"}, "0.60 (0.14)"),
        ({"spread_as": "plus-minus"}, "0.60 ± 1.27"),
        ({}, "0.60 [-0.67, 1.87]"),
    ],
)
@pytest.mark.slow
def test_a_spread_is_written_either_way(lab, looks, expected):
    where = {"method": "gru", "env": "CartPole-v1"}
    assert f"{expected} (n=2)" in lab.table("s", where=where, decimals=2, **looks).to_markdown()


@pytest.mark.slow
def test_a_notebook_gets_grouped_headings_and_users_text_stays_text(lab):
    html = lab.table("s", **PRINT, names={"mlp": "<i>"}, caption="a < b")._repr_html_()
    assert re.search(r'<th colspan="2"[^>]*>success \(%\)</th>', html)
    assert "<td>&lt;i&gt;</td>" in html and "<caption>a &lt; b" in html and "<i>" not in html


@pytest.mark.slow
def test_latex_compiles_with_any_names_and_its_decimal_points_line_up(lab, cli):
    how = {"metric": "success", "method": "x", "options": {"dataset": "CartPole-v1"}}
    seeds([-12.5, -3], {"env": "CartPole-v1", "model": "X"}, **how)
    options = ["--columns=env", "--decimals=1", "--second-best", "--better=higher"]
    options += ["--notes=caption"]
    options += ["--name", r"mlp=[a] & \b_%#$", "--caption", r"50% ] \x{", "--label", "tab:x"]
    table = cli("table", "s", *options, "--format", "latex").out
    # Each of a column's cells is put in a box, and the widths are written to the log.
    cells = [line.split(" & ")[-1][:-2] for line in table.split(r"\midrule")[1].splitlines()[1:6]]
    boxes = "".join(rf"\setbox0\hbox{{{cell}}}\typeout{{width=\the\wd0}}" for cell in cells)
    widths = [float(w) for w in re.findall(r"width=([\d.]+)pt", pdflatex(table + boxes))]
    assert len(widths) == 5 and max(widths) - min(widths) < 0.1
    assert r"\phantom" in cells[0] and r"\label{tab:x}" in table


@pytest.mark.parametrize(
    ("looks", "cause"),
    [
        ({"names": {"mlp": "gru"}}, "would both be shown as"),
        ({"label": "a}b"}, "A label has only"),
        ({"percent": "sucess"}, "success"),
        ({"decimals": 99}, "at most 15"),
        ({"stat": "iqm", "spread_as": "plus-minus"}, "not symmetric"),
    ],
)
def test_looks_that_would_mislead_are_refused(lab, looks, cause):
    with pytest.raises(InputError, match=cause):
        lab.table("s", **looks)


def test_rows_keep_a_repeating_setting_when_the_methods_are_columns():
    for method in ("a", "b"):
        seeds([1], {"model": method}, method=method)
    lines = worldlab.open().table("s", columns="method").to_markdown().splitlines()
    assert [line.split(" | ")[0] for line in lines[:4]] == ["| model", "| ---", "| a", "| b"]
