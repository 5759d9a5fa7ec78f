"""`import csv`, on W&B's export of a line chart."""

import csv

import pytest

import worldlab
from tests.support.data import ask

IMPORT = ["import", "csv", "chart.csv", "--study=s"]


def export(lines, axis="Step", steps=(0, 100)):
    """Each point of a line is a value, or a mean with its least and greatest."""
    header = [axis, *(line + end for line in lines for end in ("", "__MIN", "__MAX"))]
    rows = [
        [step, *(v for p in points for v in (p if isinstance(p, tuple) else [p] * 3))]
        for step, *points in zip(steps, *lines.values(), strict=True)
    ]
    with open("chart.csv", "w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rows])


def last(metric="return"):
    frame = worldlab.open().table("s", f"last({metric})").frame
    return sorted(frame[["method", "value", "n"]].values.tolist())


def test_each_line_is_a_run_and_seeds_in_their_names_are_averaged(db, cli):
    runs = {"ppo_seed0": [1, 2], "ppo_seed1": ["", 4], "calm - sun-1": ["NaN", 7]}
    lines = {f"{run} - _step": [0, 1] for run in runs}
    export(lines | {f"{run} - return": runs[run] for run in runs}, axis="global_step")
    assert "Added 3 runs" in cli(*IMPORT).err
    assert last() == [["calm - sun-1", 7, 1], ["ppo_seed*", 3, 2]]
    assert ask(db, "SELECT DISTINCT name, step FROM v_curves ORDER BY 2") == [
        ("return", 0),
        ("return", 100),
    ]
    assert "left 3 as they were" in cli(*IMPORT, "--metric=return", "--step=global_step").err


def test_a_groups_mean_says_so_in_every_table_and_is_no_seed(db, cli):
    lines = {"Group: ours": [0, (5, 4, 6)], "algo: seed1": [0, 3], "gru": [0, (2, 1, 3)]}
    export({f"{label} - return": points for label, points in lines.items()})
    assert "2 lines are a group's mean" in cli(*IMPORT).err
    assert last() == [
        ["algo: seed1 (mean of a group)", 3, 1],
        ["gru (mean)", 2, 1],
        ["ours (mean of a group)", 5, 1],
    ]
    assert last("return__MAX") == [["gru (mean)", 3, 1], ["ours (mean of a group)", 6, 1]]
    assert ask(db, "SELECT DISTINCT seed FROM v_runs") == [(None,)]


def test_a_metric_that_is_asked_for_may_hold_a_dash(cli):
    export({"a - loss - dev": [1, 2], "a - loss - train": [3, 4]})
    cli(*IMPORT, "--metric=loss - dev")
    assert last("loss - dev") == [["a", 2, 1]]


@pytest.mark.parametrize(
    ("chart", "option", "words"),
    [
        ({"axis": "Relative Time (Process)"}, "--study=s", "export the chart by a count of steps"),
        ({"steps": (0, 0.5)}, "--study=s", "line 3, column 'Step': expected a step"),
        ({"steps": (1, 1)}, "--study=s", "'loss' at step 1 in both line 2 and line 3"),
        ({}, "--metric=a - loss", "Unknown metric 'a - loss'; did you mean 'loss'?"),
        ({}, "--seed=seed", "leave out --seed"),
    ],
)
def test_a_chart_that_gives_no_curves_is_refused(cli, chart, option, words):
    export({"a - loss": [1, 2]}, **chart)
    assert words in cli(*IMPORT, option, status=2).err
