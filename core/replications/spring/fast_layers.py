"""Adam and a perceptron's gradients, written by hand in NumPy for `fast_training.py`.

These networks are so small that autograd spends most of an update on bookkeeping. Here every
buffer and view is made once, all weights lie in one flat array that the torch module shares, and
each layer's weight gradient is one product over the whole batch.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ...models.training import MAX_GRADIENT_NORM
from ...numerics.arrays import Array

_BETAS, _EPSILON = (0.9, 0.999), 1e-8
# As arrays, which NumPy takes in half the time of Python numbers.
_HALF, _ONE = np.array(0.5, np.float32), np.array(1, np.float32)


def _silu(x: Array, out: Array) -> None:
    """x·sigmoid(x) = (x/2)·s, where s = 1 + tanh(x/2) is left in `x` for the slope."""
    np.multiply(x, _HALF, out)
    np.tanh(out, x)
    x += _ONE
    out *= x


def _silu_slope(s: Array, y: Array, spare: Array) -> None:
    """The derivative of SiLU, computed as y + (1 − y)·s/2."""
    s *= np.subtract(_ONE, y, spare)
    s *= _HALF
    s += y


def _tanh_slope(x: Array, y: Array, spare: Array) -> None:
    np.multiply(y, y, x)
    np.subtract(_ONE, x, x)


def _relu(x: Array, out: Array) -> None:
    np.abs(x, out)
    out += x
    out *= _HALF


# For each: write the activation of x to `out`; then, given that output, turn x into the slope.
_ACTIVATIONS: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {
    nn.SiLU: (_silu, _silu_slope),
    nn.Tanh: (np.tanh, _tanh_slope),
    nn.ReLU: (_relu, lambda x, y, spare: np.greater(y, 0, x)),
}


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Flat:
    """Clipped Adam on one array. Matrices are held as (inputs, outputs), torch's transposed."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        parameters = dict(network.named_parameters())
        values = np.concatenate([p.detach().numpy().T.ravel() for p in parameters.values()])
        self._values, self._slope, self._mean, self._square, self._spare = (
            _aligned(values.shape, values.dtype) for _ in range(5)
        )
        self._values[:] = values
        self._steps = 0
        self.weights: dict[str, Array] = {}
        self.gradients: dict[str, Array] = {}
        start = 0
        for name, parameter in parameters.items():
            span, shape = slice(start, start + parameter.numel()), parameter.shape[::-1]
            self.weights[name] = self._values[span].reshape(shape)
            self.gradients[name] = self._slope[span].reshape(shape)
            parameter.data = torch.from_numpy(self.weights[name].T)
            start = span.stop

    def differentiate(self, *batch: Array) -> float:
        """Fill `gradients`, and return the loss."""
        raise NotImplementedError

    def update(self, batch: Sequence[Array], rate: float) -> float:
        loss = self.differentiate(*batch)
        slope, mean, square, spare = self._slope, self._mean, self._square, self._spare
        clip = min(MAX_GRADIENT_NORM / (math.sqrt(slope @ slope) + 1e-6), 1.0)
        first, second = _BETAS
        self._steps += 1
        np.multiply(slope, (1 - first) * clip, spare)
        mean *= first
        mean += spare
        spare *= spare
        spare *= (1 - second) / (1 - first) ** 2
        square *= second
        square += spare
        correction = math.sqrt(1 - second**self._steps)
        np.sqrt(square, spare)
        spare += _EPSILON * correction
        np.divide(mean, spare, spare)
        spare *= rate * correction / (1 - first**self._steps)
        self._values -= spare
        return loss

    def moments(self) -> dict[str, Array]:
        return {
            "flat_mean": self._mean.copy(),
            "flat_square": self._square.copy(),
            "steps": np.array(self._steps),
        }

    def restore(self, moments: Mapping[str, Array]) -> None:
        self._mean[:], self._square[:] = moments["flat_mean"], moments["flat_square"]
        self._steps = int(moments["steps"])


class Upper:
    """A perceptron from its first layer's output on, over rows that are worked span by span."""

    def __init__(self, flat: Flat, layers: nn.Sequential, spans: Sequence[slice]) -> None:
        names = ["layers.2.weight", "layers.2.bias", "layers.4.weight", "layers.4.bias"]
        self._weights = [flat.weights[name] for name in names]
        self._gradients = [flat.gradients[name] for name in names]
        self._activate, self._to_slope = _ACTIVATIONS[type(layers[1])]
        rows, (width, outputs), dtype = (
            spans[-1].stop,
            self._weights[2].shape,
            self._weights[0].dtype,
        )
        # Each of these holds a layer's input to its activation, then the slope, then the gradient.
        self._inner = _aligned((2, rows, width), dtype)
        self._hidden = _aligned((2, rows, width), dtype)
        self.first = self._inner[0]
        self.output = np.zeros((rows, outputs), dtype)
        self._ones = np.ones(rows, dtype)
        self._spare = _aligned((rows, width), dtype)
        buffers = (*self._inner, *self._hidden, self.output)
        self._views = [
            (*(b[span] for b in buffers), self._spare[: span.stop - span.start]) for span in spans
        ]

    def forward(self, span: int) -> None:
        """Fill `output` by running the layers on from `first`."""
        first, second, hidden1, hidden2, output, _ = self._views[span]
        middle, middle_bias, last, last_bias = self._weights
        self._activate(first, hidden1)
        np.dot(hidden1, middle, second)
        second += middle_bias
        self._activate(second, hidden2)
        np.dot(hidden2, last, output)
        output += last_bias

    def turn(self) -> None:
        """Between the last `forward` and the first `backward`."""
        for inner, hidden in zip(self._inner, self._hidden, strict=True):
            self._to_slope(inner, hidden, self._spare)

    def backward(self, span: int) -> None:
        """With the loss's gradient in `output`, put its gradient in `first`."""
        first, second, _, _, output, spare = self._views[span]
        second *= np.dot(output, self._weights[2].T, spare)
        first *= np.dot(second, self._weights[0].T, spare)

    def collect(self) -> None:
        """The weights' gradients, after the last `backward`."""
        for index, above in enumerate((self._inner[1], self.output)):
            np.dot(self._hidden[index].T, above, self._gradients[2 * index])
            np.dot(self._ones, above, self._gradients[2 * index + 1])
