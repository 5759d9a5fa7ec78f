"""Functions in memory are told apart, and labelled, by what they were made with."""

import re
from argparse import Namespace
from functools import partial

import gymnasium
import numpy as np
import pytest

import worldlab
from tests.support.data import ask
from worldlab.runners.api.function_names import name_of


def make(mass, seed=None):
    env = gymnasium.make("Pendulum-v1")
    env.unwrapped.m = mass
    return env


class World:
    def __init__(self, mass):
        self.mass = mass

    def make(self):
        return make(self.mass)


def by_attribute(mass):
    args = Namespace(mass=mass, started=np.random.rand())
    return lambda: make(args.mass)


def by_key(mass):
    config = {"mass": mass, "started": np.random.rand()}
    return lambda: make(config["mass"])


WAYS = {
    "partial": lambda mass: partial(make, mass),
    "keyword": lambda mass: partial(make, mass=mass),
    "closure": lambda mass: lambda: make(mass),
    "default": lambda value: lambda mass=value: make(mass),
    "global": lambda mass: eval("lambda: make(mass)", {"make": make, "mass": mass}),
    "method": lambda mass: World(mass).make,
    "attribute": by_attribute,
    "key": by_key,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_name_shows_the_mass_and_is_the_same_for_the_same_mass(way):
    light, again, heavy = (name_of(WAYS[way](mass)) for mass in (1.5, 1.5, 2.5))
    assert light == again == heavy.replace("=2.5", "=1.5") != heavy
    assert re.search(r"mass\W*=1.5", light)


def test_constants_and_large_values_count_but_the_runs_seed_and_a_key_do_not_show():
    assert name_of(lambda: make(1)) != name_of(lambda: make(2))
    assert name_of(partial(make, np.arange(2000))) != name_of(partial(make, np.arange(2000) % 1999))
    assert name_of(partial(make, 1, seed=3), 3) == name_of(partial(make, 1, seed=4), 4)
    assert name_of(partial(make, 1, seed=3), 0) != name_of(partial(make, 1, seed=4), 0)
    assert "made-up" not in name_of(partial(make, api_key="made-up"))


class Still:
    def predict(self, data):
        horizon = data["actions"].shape[1] - data["observations"].shape[1] + 1
        return np.repeat(data["observations"][:, -1:], horizon, 1)


@pytest.mark.slow
def test_two_masses_under_one_version_are_two_configs_with_readable_labels(db):
    config = {"env": {"episodes": 10, "steps": 30}, "learned": {"updates": 0}, "windows": 10}
    for mass in (1.0, 2.0):
        env = partial(make, mass)
        worldlab.evaluate("open-loop", Still(), env=env, version="v1", config=config, seeds=[0])
    found = ask(db, "SELECT DISTINCT dataset FROM v_results ORDER BY 1")
    assert found == [("make(mass=1.0)",), ("make(mass=2.0)",)]
    assert set(worldlab.open().runs()["model.object"]) == {"<version v1>"}
