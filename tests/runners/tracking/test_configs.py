"""Configs and values as training code hands them over."""

import json
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir

import worldlab
from tests.support.data import ask
from tests.support.tracking import script, track
from worldlab import InputError

AWKWARD = """
import functools, json, math, torch
from worldlab.runners.tracking.configs import settings
class Noise:
    def __init__(self, std): self.std, self.names, self.me = std, {'b', 'a'}, None
def decay(rate):
    return lambda step: rate ** step
loop = Noise(1); loop.me = loop
print(json.dumps(settings({
    'labels': {0: 'cat', (1, 2): 'pair', None: 'none'}, 'tags': {'z', 'y', 'x', 10, 9},
    'kind': torch.nn.ReLU, 'layer': torch.nn.Dropout(0.1), 'function': math.sin,
    'partial': functools.partial(torch.optim.Adam, lr=0.1), 'noise': Noise(0.5), 'loop': loop,
    'double': lambda x: 2 * x, 'triple': lambda x: 3 * x, 'fast': decay(0.5), 'slow': decay(0.9),
    'complex': 1j, 'bytes': b'ab', 'thing': object(),
})))
"""


@pytest.mark.slow
def test_any_object_is_stored_as_text_that_is_the_same_in_every_process():
    Path("awkward.py").write_text(AWKWARD)
    run = "import runpy; runpy.run_path('awkward.py', run_name='__main__')"
    first, second = (json.loads(script(run, PYTHONHASHSEED=seed).stdout) for seed in "12")
    assert first == second
    assert first.pop("loop").startswith("Noise(me=Noise(me=Noise(...)")
    assert first == {
        "labels": {"0": "cat", "[1, 2]": "pair", "null": "none"},
        "tags": [9, 10, "x", "y", "z"],
        "kind": "torch.nn.modules.activation.ReLU",
        "layer": "Dropout(p=0.1, inplace=False)",
        "function": "math.sin",
        "partial": "partial(torch.optim.adam.Adam, lr=0.1)",
        "noise": 'Noise(me=null, names=["a", "b"], std=0.5)',
        "double": "lambda x: 2 * x",
        "triple": "lambda x: 3 * x",
        "fast": "lambda step: rate ** step with (rate=0.5)",
        "slow": "lambda step: rate ** step with (rate=0.9)",
        "complex": "1j",
        "bytes": "b'ab'",
        "thing": "object()",
    }


def test_a_hydra_config_is_resolved_as_far_as_it_can_be(db, tmp_path):
    Path("config.yaml").write_text(
        "seed: 3\nlr: 0.1\ndata: ???\nout: ${hydra:run.dir}\n"
        "optim: {rate: '${lr}', steps: [1, '???', '${seed}']}\nclasses: {0: cat}\n"
    )
    with initialize_config_dir(str(tmp_path), version_base=None):
        config = compose("config", ["lr=0.5"])
    track(config=config)
    ((stored, seed),) = ask(db, "SELECT config, seed FROM runs")
    assert (seed, json.loads(stored)) == (
        3,
        {"seed": 3, "lr": 0.5, "data": "???", "out": "${hydra:run.dir}", "classes": {"0": "cat"}}
        | {"optim": {"rate": 0.5, "steps": [1, "???", 3]}},
    )


def test_an_ml_collections_config_and_a_plain_class_are_read():
    # In a process of its own, since importing ml_collections changes how logging shuts down.
    code = """
import json, ml_collections
from worldlab.runners.tracking.configs import settings
config = ml_collections.ConfigDict({'lr': 0.1, 'model': {'sizes': (8, 4)}})
config.rate = config.get_ref('lr') * 2
class Plain:
    lr, rate = 0.1, 0.2
    def __init__(self): self.model = {'sizes': [8, 4]}
print(json.dumps(list(map(settings, [config, ml_collections.FrozenConfigDict(config), Plain()]))))
"""
    assert (
        json.loads(script(code).stdout)
        == [{"lr": 0.1, "rate": 0.2, "model": {"sizes": [8, 4]}}] * 3
    )


def test_nested_metrics_flags_gaps_and_float_steps_are_taken(db):
    with worldlab.track("s", tags={"gpus": 4, "ema": True}) as run:
        run.log({"train": {"loss": 0.5, "class": {0: np.float32(1)}}, "ok": True, "no": None}, 50.0)
        run.log({"ok": torch.tensor(False), "flops": 10**18 + 1, "exact": Decimal("0.25")})
        with pytest.raises(InputError, match="'a/b' twice"):
            run.log({"a/b": 1, "a": {"b": 2}})
    assert ask(db, "SELECT step, name, value FROM v_curves ORDER BY 1, 2") == [
        *[(50, "ok", 1), (50, "train/class/0", 1), (50, "train/loss", 0.5)],
        *[(51, "exact", 0.25), (51, "flops", 1e18), (51, "ok", 0)],
    ]
    assert ask(db, "SELECT name, value FROM v_tags ORDER BY 1") == [("ema", "true"), ("gpus", "4")]


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_seed_of_64_bits_is_stored_exactly(db, cli):
    every = [0, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]
    ids = [track(seed=seed, results={"r": 1}) for seed in every[:-1]]
    track(config={"seed": every[-1]}, results={"r": 1})
    track(seed=every[2], results={"r": 6})
    lab = worldlab.open()
    assert lab.runs(sort="seed").seed.unique().tolist() == every
    assert sorted(lab.results().seed) == every
    assert (
        sorted(int(text) for (text,) in ask(db, "SELECT DISTINCT seed_text FROM v_runs")) == every
    )
    for where, found in {f"= {every[3]}": every[3:4], "< 5": [0], f"> {2**63}": every[3:]}.items():
        assert lab.runs(where=f"seed {where}", sort="seed").seed.tolist() == found
    assert lab.table("s").frame[["n", "value"]].values.tolist() == [[5, 2]]
    assert lab.table("s", where={"seed": every[2]}).frame.value.tolist() == [6]
    assert str(every[3]) in cli("show", ids[3]).out
    with warnings.catch_warnings(action="error"):
        worldlab.track(resume=ids[3], seed=every[3]).finish()
    cli("db", "merge", db, "--db", "copy.db")
    assert sorted(worldlab.open("copy.db").results().seed) == every


def test_a_negative_seed_means_none():
    with pytest.warns(UserWarning, match="has none"):
        track(seed=-1)
    assert ask("worldlab.db", "SELECT seed FROM v_runs") == [(None,)]
