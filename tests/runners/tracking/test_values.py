"""What goes in comes back exactly, or is refused by name."""

import argparse
import dataclasses
import enum
import math
import uuid
from pathlib import Path

import numpy as np
import pydantic
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import worldlab
from tests.support.data import ask
from worldlab import InputError
from worldlab.core.basics.dotted_keys import flatten
from worldlab.db.read import lookup
from worldlab.db.write import scores

pytestmark = pytest.mark.both_databases

NAN, INF = math.nan, math.inf


def test_nan_is_never_less_than_anything_and_infinities_come_back(db):
    for seed, loss in enumerate([0.5, NAN]):
        with worldlab.track("s", seed=seed) as run:
            run.result("loss", loss)
            run.log({"curve": loss})
    with worldlab.track("odd") as run:
        for step, value in enumerate([NAN, INF, -INF]):
            run.log({"x": value}, step)
            run.result("x", value, condition=str(step))
    lab = worldlab.open()
    assert lab.runs("s", where="loss < 0.1").empty and lab.results("s", where="value < 0.1").empty
    assert lab.runs("s", where="loss > 0.1").seed.tolist() == [0]
    assert lab.runs("s", where="loss = nan").seed.tolist() == [1]
    for key in ("loss", "-loss", "min(curve)", "-last(curve)"):
        assert lab.runs("s", sort=key, limit=1).seed.tolist() == [0]
    assert ask(db, "SELECT * FROM v_results WHERE study = 's' AND value < 0.1") == []
    assert ask(db, "SELECT min(value) FROM v_results WHERE study = 's'") == [(0.5,)]
    assert ask(db, "SELECT min, mean FROM v_seed_summary WHERE study = 's'") == [(0.5, None)]
    assert repr(lab.curves(run.id).value.tolist()) == "[nan, inf, -inf]"
    assert repr(lab.results("odd", sort="value").value.tolist()) == "[-inf, inf, nan]"


def test_a_nan_may_be_logged_twice_and_a_metric_may_be_all_nan(db, cli):
    with worldlab.track("s") as run:
        for _ in range(2):
            run.log({"loss": NAN}, 0)
            run.result("score", NAN)
            run.flush()
    assert ask(db, "SELECT step, value, nonfinite FROM v_curves") == [(0, None, "nan")]
    assert "diverged" in cli("table", "s", "--metric", "min(loss)").out
    assert "nan" in cli("show", run.id).out


def test_settings_sort_and_filter_as_numbers(db, cli):
    for value in (2, 10, 1e-5, 0.001, "auto", None):
        worldlab.track("s", {"optim": {"lr": value}}).finish()
    lab = worldlab.open()
    in_order = [1e-5, 0.001, 2, 10, "auto", None]
    for limit in (None, 2, 5):
        assert lab.runs(sort="optim.lr", limit=limit)["optim.lr"].tolist() == in_order[:limit]
    assert lab.runs(where="optim.lr > 1e-3 and optim.lr <= 10")["optim.lr"].tolist() == [10, 2]
    assert len(lab.runs(where="optim.lr = 1e-3")) == len(lab.runs(where={"optim.lr": "auto"})) == 1
    listed = cli("runs", "--where=optim.lr < 3", "--sort", "-optim.lr", "--format=csv").out
    assert [line.split(",")[-1] for line in listed.splitlines()] == [
        "optim.lr",
        "2",
        "0.001",
        "1e-05",
    ]


def test_last_and_best_are_both_at_hand_and_a_table_says_which(db, cli):
    with worldlab.track("s", seed=0) as run:
        for value in (3, 1, 2):
            run.log({"loss": value})
    row = worldlab.open().runs().iloc[0]
    assert (row["last(loss)"], row["min(loss)"], row["max(loss)"]) == (2, 1, 3)
    assert ask(db, "SELECT last, min, max, last_step FROM v_curve_summary") == [(2, 1, 3, 2)]
    assert worldlab.open().table("s").frame[["metric", "value"]].values.tolist() == [
        ["last(loss)", 2]
    ]
    shown = cli("table", "s", "--metric", "min(loss)").out
    assert "min(loss)" in shown and "1 (n=1)" in shown
    assert "could be last(loss), max(loss), min(loss)" in cli("runs", "--sort=loss", status=2).err


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
NAMES = TEXT.filter(str.strip) | st.sampled_from(["a:b", "mse[0]", "100%", "seed", "'", "status"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.just("007")
KEYS = NAMES.filter(lambda name: "." not in name)
CONFIGS = st.dictionaries(
    KEYS,
    st.recursive(
        LEAVES,
        lambda x: st.lists(x, max_size=3) | st.dictionaries(KEYS, x, max_size=3),
        max_leaves=5,
    ),
    max_size=4,
)
WHOLE = st.integers(0, 2**63 - 1) | st.just(2**63 - 1)


def exactly(value):
    if isinstance(value, dict):
        return {key: exactly(each) for key, each in value.items()}
    return list(map(exactly, value)) if isinstance(value, list) else repr(value)


@given(CONFIGS, WHOLE, NAMES, NAMES, st.dictionaries(WHOLE, st.floats(), min_size=1, max_size=4))
@settings(max_examples=20)
@pytest.mark.slow
def test_configs_seeds_steps_and_names_come_back_exactly(database, config, seed, name, method, at):
    study = f"{uuid.uuid4()}{name}"
    with worldlab.track(study, config, seed=seed, tags={name: method}, notes=name) as run:
        for step, value in at.items():
            run.log({name: value}, step, method=method)
        run.result(name, value, method=method, unit=name, condition=method)
    with database.read() as connection:
        stored = lookup.find_run(connection, run.id)
    assert exactly(stored["config"]) == exactly(config)
    with worldlab.open() as lab:
        (row,) = lab.runs(study, where={"seed": seed}).to_dict("records")
        curve, (result,) = lab.curves(run.id), lab.results(study, units=True).to_dict("records")
    assert (row["seed"], row["tags"], row["notes"]) == (seed, {name: method}, name)
    for key, setting in flatten(config).items():
        assert exactly(row.get(f"config.{key}", row[key])) == exactly(setting)
    assert curve.step.tolist() == sorted(at) and {*curve.name, *curve.method} == {name, method}
    np.testing.assert_array_equal(curve.value, [at[step] for step in sorted(at)])
    assert (result["metric"], result["method"], result["unit"]) == (name, method, name)
    np.testing.assert_array_equal(result["value"], value)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5), st.sampled_from([1.0, 2.0, 3.0, NAN, INF, -INF]), st.booleans()
        ),
        min_size=1,
        max_size=8,
    )
)
@pytest.mark.slow
def test_a_curves_scores_follow_its_points_whatever_the_order_of_writes(database, writes):
    with worldlab.track("s") as run:
        for step, value, flush in writes:
            run.log({"x": value}, step)
            if flush:
                run.flush()
    final = {step: value for step, value, _ in writes}
    numbers = [value for value in final.values() if not math.isnan(value)] or [NAN]
    with database.read() as connection:
        found = scores.read(connection, lookup.find_run(connection, run.id)["id"])
    assert repr(list(found.values())) == repr([final[max(final)], min(numbers), max(numbers)])


class Optimiser(enum.Enum):
    ADAM = "adam"


@dataclasses.dataclass
class Plain:
    lr: float
    data: dict


class Typed(pydantic.BaseModel):
    lr: float
    data: dict


def test_every_kind_of_config_and_scalar_is_taken(db):
    data = {"root": Path("a/b"), "sizes": (np.int64(1), 2), "how": Optimiser.ADAM, "clip": INF}
    for kind in (dict, Plain, Typed, argparse.Namespace):
        with worldlab.track("s", kind(lr=0.5, data=data), seed=np.int32(1)) as run:
            loss = torch.tensor(0.1, requires_grad=True) * 1
            run.log(
                {"t": loss, "n": np.float32(0.1), "i": 3, "b": loss.bfloat16()}, torch.tensor(7)
            )
    frame = worldlab.open().runs()
    assert frame.config_hash.nunique() == 1
    assert frame.loc[0, "data.clip":"lr"].tolist() == [INF, "adam", "a/b", [1, 2], 0.5]
    single = float(np.float32(0.1))
    assert worldlab.open().curves(run.id).value.tolist() == [0.10009765625, 3, single, single]


def test_a_refused_call_stores_nothing_and_the_run_goes_on(db):
    with worldlab.track("s") as run:
        run.log({"good": 1.0})
        run.result("score", 1)
        for value in (
            "0.5",
            [1],
            np.ones(2),
            torch.ones(2),
            1j,
            10**400,
            np.ma.masked,
        ):
            with pytest.raises(InputError, match="'bad'"):
                run.log({"good": 2.0, "bad": value})
        for call, words in [
            (lambda: run.log({"x" * 401: 1}), "400 bytes"),
            (lambda: run.log({"a\0": 1}), "NUL"),
            (lambda: run.log({(3,): 1}), "must be text"),
            (lambda: run.log(0.5), "such as"),
            (lambda: run.log({"good": 1}, -1), "step"),
            (lambda: run.log({"good": 1}, 1.5), "step"),
            (lambda: run.log({f"c{n}": 1 for n in range(10_000)}), "10,000 curves"),
            (lambda: run.result("score", 2), "already 1.0"),
            (lambda: run.result("m", 1, axis="horizon"), "go together"),
            (lambda: run.budget(reads=[1]), "channel"),
            (lambda: run.artifact("absent"), "not a file"),
            (lambda: run.tag(gpu=[]), "must be text"),
            (lambda: run.note("x" * 100_001), "100,000"),
        ]:
            with pytest.raises(InputError, match=words):
                call()
        run.log({"good": 3.0})
    assert ask(db, "SELECT name, step, value FROM v_curves ORDER BY step") == [
        ("good", 0, 1),
        ("good", 1, 3),
    ]
    assert ask(db, "SELECT metric, value, n FROM v_results") == [("score", 1, None)]
    with pytest.raises(InputError, match="has ended"):
        run.log({"good": 4.0}, 5)


def test_a_config_that_could_not_come_back_is_refused_before_anything_is_made():
    loop = {}
    loop["again"] = loop
    for config, words in [
        ({"labels": {0: "cat", "0": "dog"}}, "'labels.0' twice"),
        ({"a.b": 1, "a": {"b": 2}}, "'a.b' twice"),
        ({"big": "x" * 1_000_001}, "1,000,000 bytes"),
        (loop, "20 deep"),
        ("lr=1", "must be a dict"),
    ]:
        with pytest.raises(InputError, match=words):
            worldlab.track("s", config)
    assert list(Path().iterdir()) == []
