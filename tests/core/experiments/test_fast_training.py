import copy

import numpy as np
import pytest
import torch

from worldlab import Context
from worldlab.core.models.training import size_of, weights_of
from worldlab.core.replications.spring import executors
from worldlab.core.replications.spring.config import METHODS, OrderConfig
from worldlab.core.replications.spring.pipeline import add_channels
from worldlab.core.replications.spring.population import Population
from worldlab.core.settings.config import validate


@pytest.fixture(scope="module")
def fit():
    channels = Context(0).channels
    add_channels(Population(OrderConfig()), channels)
    return channels.grant("any", reads=["coordinate"], supervision=["responses", "states"])["fit"]


def twins(method, fit, count, activation="silu", dtype=torch.float64):
    """A plain and a fast learner on the same weights, and batches for both."""
    torch.manual_seed(0)
    plain = executors.build(method, validate(OrderConfig, {"activation": activation}), 0.5)
    plain.network.to(dtype)
    kind = next(plain.network.parameters()).detach().numpy().dtype
    drawn = plain.batches(fit, np.random.default_rng(0), count)
    batches = [[a.astype(kind) if a.dtype.kind == "f" else a for a in batch] for batch in drawn]
    return plain.learner(False), copy.deepcopy(plain).learner(True), batches


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
@pytest.mark.parametrize("activation", ["silu", "tanh", "relu"])
@pytest.mark.parametrize("method", METHODS)
def test_the_fast_path_gives_autograds_loss_and_gradients(
    fit, method, activation, dtype, tolerance
):
    plain, fast, batches = twins(method, fit, 2, activation, dtype)
    for batch in batches:  # twice, since the buffers are reused
        plain.network.zero_grad()
        loss = plain.network.loss(*map(torch.as_tensor, batch))
        loss.backward()
        assert fast.differentiate(*batch) == pytest.approx(loss.item(), rel=tolerance)
        for name, parameter in plain.network.named_parameters():
            wanted = parameter.grad.numpy()
            assert (
                np.abs(fast.gradients[name].T - wanted).max() < tolerance * np.abs(wanted).max()
            ), name


@pytest.mark.parametrize("method", METHODS)
def test_the_fast_path_takes_the_same_clipped_adam_steps(fit, method):
    plain, fast, batches = twins(method, fit, 12)
    for step, batch in enumerate(batches):
        assert fast.update(batch, 2e-3 / (1 + step)) == pytest.approx(
            plain.update(batch, 2e-3 / (1 + step))
        )
    for name, wanted in weights_of(plain.network).items():
        np.testing.assert_allclose(weights_of(fast.network)[name], wanted, atol=1e-9)


def test_the_published_executors_are_of_nearly_one_size_and_ours_is_smaller():
    sizes = [size_of(executors.build(method, OrderConfig(), 1.0).network) for method in METHODS]
    assert sizes == [17_923, 17_848, 17_923, 4824]


def test_a_rollout_in_a_batch_follows_one_true_trajectory(fit):
    executor = executors.build("shared-step", OrderConfig(), 1.0)
    ((before, after, start, drive, wanted, _),) = executor.batches(fit, np.random.default_rng(0), 1)
    world = Population(OrderConfig())
    states = np.concatenate([before[:, :3], start, *wanted[:-1]]).astype(float)
    drives, following = np.concatenate([before[:, 3:], *drive]), np.concatenate([after, *wanted])
    nearest = np.abs(drives[:, None, :3] - world.coordinates).sum(axis=2).argmin(axis=1)
    (k, c, yield_force), (x, v, p) = world.entities[nearest].T, states.T
    for _ in range(40):
        v = v + 0.005 * (3.2 * drives[:, 3] - c * v - k * (x - p))
        x = x + 0.005 * v
        p = np.where(abs(k * (x - p)) > yield_force, x - np.sign(x - p) * yield_force / k, p)
    np.testing.assert_allclose(np.stack([x, v, p], axis=1), following, atol=1e-5)


def test_shared_ode_takes_two_midpoint_steps_of_a_field_whose_network_never_sees_the_force():
    network = executors.build("shared-ode", OrderConfig(), 1.0).network.double()
    assert network.layers[0].in_features == 3 + 3
    field = torch.tensor([[0, 1, 0], [-4, -1, 0], [0, 0, 0.0]]).double()
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        network.linear.weight[:, :3] = field
        reached = network.advance(torch.eye(3).double(), torch.zeros(3, 4).double())
    midpoint = torch.eye(3) + 0.1 * field + (0.1 * field) @ (0.1 * field) / 2
    assert torch.allclose(reached.T, midpoint @ midpoint)
