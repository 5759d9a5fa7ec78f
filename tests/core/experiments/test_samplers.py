"""Models that sample, on a linear system with Gaussian noise, where every score is known."""

import random

import gymnasium
import numpy as np
import pytest
import scipy
import torch

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import along, perform_on, values, verdicts
from tests.support.oscillator import A, B, Copies, Exact, future_actions
from worldlab import Bundle
from worldlab.core.contract.claims import judge
from worldlab.core.harness.asking.forecast import Forecast
from worldlab.core.numerics.meanings import Kind, Meaning, Meanings

NOISE, HORIZON = 0.05, 8
MODULES_OWN = np.random.default_rng()


class Noisy(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), float)
    action_space = gymnasium.spaces.Box(-2, 2, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(size=2)
        return self.state, {}

    def step(self, action):
        self.state = A @ self.state + B * action + NOISE * self.np_random.normal(size=2)
        return self.state, 0.0, False, False, {}


class Sampler:
    """The world's own equations, with its noise times `width`."""

    def __init__(self, width=1.0):
        self.width, self.rng = width, np.random.default_rng()

    def draw(self, shape):
        return self.rng.normal(size=shape)

    def predict(self, data):
        states = [data["observations"][:, -1]]
        for action in future_actions(data).swapaxes(0, 1):
            noise = self.width * NOISE * self.draw(states[-1].shape)
            states.append(states[-1] @ A.T + action * B + noise)
        return np.stack(states[1:], axis=1)


class Gaussian(Exact):
    def predict(self, data):
        mean = super().predict(data)
        return mean, NOISE * np.sqrt(1 + np.arange(mean.shape[1]))[:, None] + 0 * mean


def on_noisy(test, model, episodes=150, **settings):
    env = {"factory": "__object__:env", "episodes": episodes, "steps": 40}
    if test in ("open-loop", "intervention"):
        settings.setdefault("horizon", HORIZON)
    return perform_on(env, test, model, objects={"env": Noisy}, **settings)


@pytest.fixture(scope="module")
def exact():
    return on_noisy("open-loop", Sampler())


@pytest.mark.slow
@pytest.mark.parametrize("test", ["open-loop", "permanence", "intervention", "action-order"])
def test_the_exact_sampler_holds_every_claim(test, exact):
    outcome = exact if test == "open-loop" else on_noisy(test, Sampler(), 60, windows=200)
    assert set(verdicts(outcome).values()) == {"holds"}
    assert {b.method: b.samples for b in outcome.budgets if b.samples} == {"mine": 20}


@pytest.mark.slow
def test_its_errors_are_those_of_its_mean_and_its_crps_is_the_closed_form(exact):
    mean, two = on_noisy("open-loop", Gaussian()), on_noisy("open-loop", Sampler(), samples=2)
    for metric in ("nmse", "observation_nmse", "crps"):
        expected = along(mean, "mine", metric)
        assert along(exact, "mine", metric) == pytest.approx(expected, rel=0.05)
        assert along(two, "mine", metric).mean() == pytest.approx(expected.mean(), rel=0.05)
    # A rotation keeps the noise round, so after h steps it is NOISE × √h in each quantity.
    spread, first = NOISE * np.sqrt(np.arange(1, HORIZON + 1)), "observations[0]"
    assert along(exact, "mine", "rmse", first) == pytest.approx(spread, rel=0.1)
    # A standard Gaussian's CRPS is 1/√π, and the absolute error of its mean √(2/π).
    point = along(on_noisy("open-loop", Exact()), "mine", "crps")
    assert along(exact, "mine", "crps") == pytest.approx(point / np.sqrt(2), rel=0.04)
    assert along(exact, "mine", "coverage_90") == pytest.approx(0.9, abs=0.04)
    assert along(exact, "mine", "spread_ratio") == pytest.approx(1, abs=0.08)
    assert "It needs 19 samples" in two.artifacts["not-measured.json"].decode()


@pytest.mark.slow
@pytest.mark.parametrize(("width", "coverage"), [(0.5, 0.58), (2, 0.995)])
def test_a_sampler_that_is_too_narrow_or_too_wide_is_caught(width, coverage, exact):
    outcome = on_noisy("open-loop", Sampler(width))
    assert verdicts(outcome)["mine knows its own error"] == "fails"
    assert along(outcome, "mine", "spread_ratio") == pytest.approx(width, rel=0.1)
    assert along(outcome, "mine", "coverage_90").mean() == pytest.approx(coverage, abs=0.05)
    assert (along(outcome, "mine", "crps") > along(exact, "mine", "crps")).all()


@pytest.mark.parametrize("angular", [False, True])
def test_crps_is_the_integral_that_defines_it(angular):
    true, std = np.full((4000, 1, 1), 3.0), 0.3  # about an angle that comes round among the samples
    steps = lambda x: (scipy.stats.norm.cdf(x, 3.1, std) - (x > 3)) ** 2  # noqa: E731
    expected = sum(scipy.integrate.quad(steps, *ends)[0] for ends in ((0, 3), (3, 6)))
    drawn = np.random.default_rng(0).normal(3.1, std, (3, *true.shape))
    kind = Meanings([Meaning(Kind.RADIANS if angular else Kind.MAGNITUDE)])
    drawn = np.angle(np.exp(1j * drawn)) if angular else drawn
    assert Forecast.of_samples(drawn, kind).crps(true).mean() == pytest.approx(expected, rel=0.05)
    assert Forecast(true + 0.1, kind, std + 0 * true).crps(true) == pytest.approx(expected)


def drawing_from(draw, **held):
    model = Sampler()
    vars(model).update(held)
    model.__class__ = type("Drawing", (Sampler,), {"draw": draw})
    return model


SOURCES = {
    "its own": lambda self, shape: self.rng.normal(size=shape),
    "numpy": lambda self, shape: np.random.normal(size=shape),
    "torch": lambda self, shape: torch.randn(shape).numpy(),
    "python": lambda self, shape: random.gauss(0, 1) + np.zeros(shape),
    "its module": lambda self, shape: MODULES_OWN.normal(size=shape),
    "a part's": lambda self, shape: torch.randn(shape, generator=self.parts[0]["g"]).numpy(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_two_futures_get_the_same_noise_and_a_seed_the_same_numbers(source):
    model = drawing_from(SOURCES[source], parts=[{"g": torch.Generator()}])
    small = {"episodes": 20, "windows": 20, "samples": 2}
    assert along(on_noisy("intervention", model, **small), "mine", "effect_nmse").max() < 1e-20
    first, second = (on_noisy("open-loop", model, **small).results for _ in range(2))
    assert first == second


def test_noise_that_cannot_be_repeated_leaves_the_claim_open_and_says_why():
    model = drawing_from(lambda self, shape: np.random.default_rng().normal(size=shape))
    outcome = on_noisy("intervention", model, 20, windows=20, samples=2)
    (found,) = (judge(claim, [outcome.evidence]) for claim in outcome.claims)
    assert (
        found.verdict == "lacks evidence" and "could not be given the same noise" in found.evidence
    )


class Spins(Copies):
    """Keeps the energy in each sample, though not in their mean."""

    def predict(self, data):
        still = super().predict(data)
        turned = (still @ [1, 1j]) * np.exp(1j * np.random.normal(size=still.shape[:2]))
        return np.stack([turned.real, turned.imag], axis=-1)


class Scatters(Copies):
    """Keeps the energy in its mean, though in no sample."""

    def predict(self, data):
        still = super().predict(data)
        return still * (1 + 0.9 * np.random.choice([-1, 1], still.shape[:2])[..., None])


@pytest.mark.parametrize(("model", "rate"), [(Spins, 0), (Scatters, 1)])
def test_each_sample_is_held_to_the_laws(model, rate):
    starts = np.stack([np.cos(np.arange(20)), np.sin(np.arange(20))], axis=1)
    states = oscillator.rolled(starts, np.zeros((20, 30, 1)))
    data = worldlab.Episodes(states, state={"x": states[..., 0], "v": states[..., 1]})
    outcome = perform_on(data, "constraints", model(), invariant=oscillator.energy, samples=200)
    assert values(outcome)["mine", "violation_rate", ""] == rate


def test_a_sampler_that_ignores_its_actions_fails_and_a_biased_model_that_uses_them_does_not():
    class Ignores(Sampler):
        def predict(self, data):
            return super().predict({**data, "actions": 1e-3 * data["actions"]})

    class Biased(Exact):
        def predict(self, data):
            return super().predict(data) + 10

    for model, fails in ((Ignores(), True), (Biased(), False)):
        outcome = on_noisy("open-loop", model, 40, samples=2)
        assert along(outcome, "mine", "action_sensitivity")[-1] < 1.1
        assert (verdicts(outcome)["mine uses its actions"] == "fails") == fails


@pytest.mark.slow
def test_the_page_draws_the_samples_beside_the_truth_for_every_test_episode():
    config = {"env.episodes": 25, "env.steps": 12, "horizon": 3, "learned.updates": 0}
    found = worldlab.evaluate("open-loop", Sampler(), env=Noisy, config=config)
    kept = Bundle.from_bytes(worldlab.open().artifact(found.run_id[0], "rollouts.safetensors"))
    assert len({each.partition(",")[0] for each in kept.labels["examples"]}) == 5
    assert kept.arrays["observations[0]/Sampler/samples"].shape == (5, 8, 5)
    marks = Page("open-loop?study=open-loop").marks("plot-3-0")
    assert set(marks.query("series == 'Sampler'")["sample"]) == set(range(9))
