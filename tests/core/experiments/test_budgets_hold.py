"""In every experiment and split, a method's predictions depend on nothing that it did not declare.

Every result is a function of the predictions on its split, so it is the results that are compared.
"""

from functools import cache
from typing import ClassVar

import numpy as np
import pytest

from tests.support.data import perform, values
from worldlab import Context, Evidence
from worldlab.core.contract.budget import Channels, Inputs
from worldlab.core.contract.experiment import Upstream
from worldlab.core.experiments import registry
from worldlab.core.harness.panels.bench import Bench

EXECUTOR = {"updates": 2, "shared_step": {"width": 8}, "whole_program": {"width": 8, "memory": 4}}
EXECUTOR["system"] = {"levels": 3}
SETTINGS = {
    "sensor-consistency": {"resamples": 100, "synthetic": {"surfaces": 30}},
    "action-order": EXECUTOR,
    "fusion": {"updates": 1, "samples": 2, "memory": 4, "executor": EXECUTOR},
    "fusion on a dataset": {"dataset": "synthetic-haptic", "synthetic": {"surfaces": 30}},
}
# What an experiment works out from a method's own channels, and hands it beside them.
DERIVED = {"recordings", "queries"}


class Greedy:
    """Its every answer depends on every number that it is handed, as teacher forcing's would."""

    supervision = ("state", "responses", "states", "coordinate")

    def fit(self, train, dev):
        self.taught = set(train)

    def answer(self, data, *shape):
        total = sum(np.nansum(a) for a in map(data.__getitem__, data) if a.dtype.kind == "f")
        return np.sin(total + np.arange(np.prod(shape))).reshape(shape)

    def execute(self, data):
        return self.answer(data, len(data["coordinate"]), len(data["programs"]), 16, 2)

    def locate(self, data):
        return self.answer(data, len(data["decay" if "decay" in data else "recordings"]), self.rank)


@cache
def upstream(name):
    experiment = registry.load(name.split()[0], SETTINGS[name])
    if need := experiment.needs(experiment.config.model_validate(SETTINGS[name], strict=False)):
        made = perform(need.experiment, **need.config)
        return Upstream(Evidence({}, made.results), made.artifacts)
    return None


def run(name, model=None):
    """Its results by method, and its context."""
    settings, model = SETTINGS[name], model or Greedy()
    config = registry.load(name.split()[0], settings).config
    if "model" in config.model_fields:
        settings = settings | {"model": {"object": "__object__:x", "name": "mine", "train": True}}
        model.rank = getattr(getattr(config(), "executor", None), "rank", None) or getattr(
            config(), "rank", None
        )
    context = Context(0, upstream=upstream(name), model=model)
    outcome, by_method = perform(name.split()[0], context=context, **settings), {}
    for each in outcome.results:
        by_method.setdefault(each.method, []).append(repr(each))
    return by_method, context.channels, outcome


usual = cache(run)


def scrambled(array):
    if array.dtype.kind == "f":
        return array + np.random.default_rng(0).uniform(0.01, 0.1, array.shape)
    return np.roll(array, 1, axis=0)


class Spy:
    """It keeps the names of the channels that each of its methods is handed."""

    supervision = ("state",)
    handed: ClassVar = {}

    def note(self, method, data):
        self.handed.setdefault(method, set()).update(data)
        return data["observations"]

    def fit(self, train, dev):
        self.note("fit", train)

    def encode(self, data):
        return self.note("encode", data)

    def predict(self, data):
        horizon = data["actions"].shape[1] + 1 - data["observations"].shape[1]
        return self.note("predict", data)[:, -1:].repeat(horizon, axis=1)


# What follows a context is scrambled in test_open_loop.py, and `all` has no data of its own.
@pytest.mark.parametrize("name", sorted(set(registry.BUILT_IN) - {*SETTINGS, "all"}))
def test_on_the_point_mass_the_state_goes_to_fit_alone(name):
    fields = registry.load(name).config.model_fields
    small = {"trajectories": 30, "learned": {"updates": 0}, "half_widths": [], "units": 50}
    settings = {key: value for key, value in small.items() if key in fields}
    model = {"object": "__object__:x", "name": "mine", "train": True}
    Spy.handed.clear()
    perform(name, context=Context(0, model=Spy()), model=model, **settings)
    usual = {"observations", "visible", "actions"}
    assert Spy.handed.pop("fit") == usual | {"state"}
    assert Spy.handed and all(each == usual for each in Spy.handed.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_scrambling_a_channel_moves_no_method_that_did_not_declare_it(monkeypatch, name):
    (before, channels, _), add, movers = usual(name), Channels.add, set()
    for channel in channels.names:

        def scrambling(channels, added, splits, channel=channel, **options):
            if added == channel:
                splits = {split: scrambled(array) for split, array in splits.items()}
            add(channels, added, splits, **options)

        monkeypatch.setattr(Channels, "add", scrambling)
        after = run(name)[0]
        moved = {method for method in before if before[method] != after[method]}
        declared = {m for m, b in channels.budgets.items() if channel in b.reads | b.supervision}
        assert moved <= declared, channel
        movers |= moved
    assert movers >= {method for method in before if method.startswith("mine")}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.slow
def test_scrambling_a_methods_supervision_once_it_is_fitted_changes_nothing(monkeypatch, name):
    before, handed, touched = usual(name)[0], [], set()
    init, spend, fit_compiler = Inputs.__init__, Channels.spend, Bench._fit_compiler

    def remember(self, method, split, arrays, *more):
        init(self, method, split, arrays, *more)
        handed.append((method, arrays))

    def scramble(method, reads):
        for arrays in (arrays for owner, arrays in handed if owner == method):
            for channel in arrays.keys() - reads - (DERIVED if name != "action-order" else set()):
                arrays[channel][...] = scrambled(arrays[channel])
                touched.add(method)

    def fitted(channels, method, **spent):
        spend(channels, method, **spent)
        scramble(method, channels.budgets[method].reads)

    def fitted_compiler(bench, name, data, channel, panels):
        compiler = yield from fit_compiler(bench, name, data, channel, panels)
        scramble(name[0], {channel})
        return compiler

    monkeypatch.setattr(Inputs, "__init__", remember)
    monkeypatch.setattr(Channels, "spend", fitted)
    monkeypatch.setattr(Bench, "_fit_compiler", fitted_compiler)
    assert run(name)[0] == before
    assert "mine" in touched


class TeacherForced(Greedy):
    def execute(self, data):
        return data["responses"] if "responses" in data else super().execute(data)

    def locate(self, data):
        return (
            data["coordinate"] if "coordinate" in data and "decay" in data else super().locate(data)
        )


@pytest.mark.parametrize("name", ["action-order", "fusion"])
@pytest.mark.slow
def test_a_model_that_returns_its_supervision_when_it_is_there_never_finds_it(name):
    found, channels, outcome = run(name, TeacherForced())
    assert found["mine"] == usual(name)[0]["mine"]
    assert values(outcome, "dev")["mine", "nmse", ""] > 0.5
    assert not channels.budgets["mine"].oracle


def test_reading_the_responses_outside_training_makes_an_oracle():
    model = TeacherForced()
    model.reads = ("coordinate", "programs", "responses")
    _, channels, outcome = run("action-order", model)
    assert (values(outcome, "dev")["mine", "nmse", ""], channels.budgets["mine"].oracle) == (
        0,
        True,
    )
