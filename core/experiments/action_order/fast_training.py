"""The executors' training on a CPU, with gradients written by hand in NumPy.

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

from ...numerics.arrays import Array
from ...numerics.training import MAX_GRADIENT_NORM
from .networks import STATE, SharedStep, WholeProgram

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


class _Flat:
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


class _Upper:
    """A perceptron from its first layer's output on, over rows that are worked span by span."""

    def __init__(self, flat: _Flat, layers: nn.Sequential, spans: Sequence[slice]) -> None:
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


class FastSharedStep(_Flat):
    """Rows are the single transitions, then each step of the rollouts.

    The transitions and the rollouts' first step depend on nothing, and go through as one span.
    """

    def __init__(self, network: SharedStep, singles: int, rollouts: int, steps: int) -> None:
        super().__init__(network)
        ends = [singles + rollouts * (step + 1) for step in range(steps)]
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._upper = _Upper(self, network.layers, spans)
        # A column of ones brings in the first bias, which lies just after its weights.
        inputs, width = self.weights["layers.0.weight"].shape
        self._entry = self._values[: (inputs + 1) * width].reshape(-1, width)
        self._entry_gradient = self._slope[: (inputs + 1) * width].reshape(-1, width)
        self._inputs = np.ones((ends[-1], inputs + 1), self._values.dtype)
        self._spans = [(self._inputs[span], self._upper.first[span]) for span in spans]

        def by_step(rows: Array) -> Array:
            return rows[singles:].reshape(steps, rollouts, -1)

        self._singles = slice(singles)
        self._driven, self._change, self._first = map(
            by_step, (self._inputs, self._upper.output, self._upper.first)
        )
        self._states = np.zeros((steps + 1, rollouts, STATE), self._values.dtype)

    def differentiate(self, *batch: Array) -> float:
        before, after, start, drive, wanted, weight = batch
        upper, states, change = self._upper, self._states, self._change
        self._inputs[self._singles, :-1] = before
        self._driven[:, :, STATE:-1] = drive
        states[0] = start
        for step, (inputs, first) in enumerate(self._spans):
            self._driven[step, :, :STATE] = states[step]
            np.dot(inputs, self._entry, first)
            upper.forward(step)
            np.add(states[step], change[step], states[step + 1])

        error = states[1:] - wanted
        np.multiply(error, weight, change)
        loss = float(np.vdot(change, error))
        if len(before):
            single = upper.output[self._singles]
            single += before[:, :STATE]
            single -= after
            loss += float(np.vdot(single, single)) / single.size
            single /= single.size
        upper.output *= 2

        upper.turn()
        into_state = np.ascontiguousarray(self._entry[:STATE].T)
        for step in range(len(self._spans) - 1, 0, -1):
            upper.backward(step)
            # A state moves the next one both directly and through the network.
            earlier = change[step - 1]
            earlier += change[step]
            earlier += np.dot(self._first[step], into_state)
        upper.backward(0)
        upper.collect()
        np.dot(self._inputs.T, upper.first, self._entry_gradient)
        return loss


class FastWholeProgram(_Flat):
    """The GRU reads each distinct program once, and rows pick theirs by a one-hot product."""

    def __init__(self, network: WholeProgram, words: Array, rows: int) -> None:
        super().__init__(network)
        dtype, size = self._values.dtype, network.reader.hidden_size
        self._upper = _Upper(self, network.layers, [slice(0, rows)])
        self._letters = np.ascontiguousarray(words.swapaxes(0, 1), dtype).reshape(
            -1, words.shape[2]
        )
        programs, steps = words.shape[:2]
        self._ends = (words.sum(axis=(1, 2)).astype(int) - 1, np.arange(programs))
        self._memory = np.zeros((steps + 1, programs, size), dtype)
        self._recalled = np.zeros((steps, programs, 3 * size), dtype)
        self._gates = np.zeros((steps, programs, 2 * size), dtype)
        self._news = np.zeros((steps, programs, size), dtype)
        rank = len(self.weights["layers.0.weight"]) - size
        self._one_hot = np.eye(programs, programs + rank, dtype=dtype)

    def differentiate(self, *batch: Array) -> float:
        _, which, coordinates, wanted = batch
        upper, entry, gradients = self._upper, self.weights["layers.0.weight"], self.gradients
        programs, size = self._memory.shape[1:]
        memory = self._read()
        inputs = self._one_hot.take(which, axis=0)
        inputs[:, programs:] = coordinates
        by_program = memory @ entry[:size] + self.weights["layers.0.bias"]
        np.dot(inputs, np.concatenate([by_program, entry[size:]]), upper.first)
        upper.forward(0)

        error = upper.output
        error -= wanted
        loss = float(np.vdot(error, error)) / error.size
        error *= 2 / error.size
        upper.turn()
        upper.backward(0)
        upper.collect()
        pooled = inputs.T @ upper.first
        np.dot(memory.T, pooled[:programs], gradients["layers.0.weight"][:size])
        gradients["layers.0.weight"][size:] = pooled[programs:]
        pooled[:programs].sum(axis=0, out=gradients["layers.0.bias"])
        self._unread(pooled[:programs] @ entry[:size].T)
        return loss

    def _read(self) -> Array:
        """torch's GRU: gates (reset, keep), then h = new + keep·(h − new)."""
        weights, memory, size = self.weights, self._memory, self._memory.shape[2]
        seen = self._letters @ weights["reader.weight_ih_l0"] + weights["reader.bias_ih_l0"]
        steps = zip(
            seen.reshape(self._recalled.shape), self._recalled, self._gates, self._news, strict=True
        )
        for step, (now, recalled, gates, new) in enumerate(steps):
            np.dot(memory[step], weights["reader.weight_hh_l0"], recalled)
            recalled += weights["reader.bias_hh_l0"]
            np.add(now[:, : 2 * size], recalled[:, : 2 * size], gates)
            gates *= 0.5
            np.tanh(gates, gates)
            gates *= 0.5
            gates += 0.5
            np.tanh(now[:, 2 * size :] + gates[:, :size] * recalled[:, 2 * size :], new)
            np.add(new, gates[:, size:] * (memory[step] - new), memory[step + 1])
        return memory[1:][self._ends]

    def _unread(self, gradient: Array) -> None:
        steps, programs, size = self._news.shape
        memory, new = self._memory[:-1], self._news
        reset, keep = self._gates[..., :size], self._gates[..., size:]
        # How each state depends on its step's three recalled terms; only the chain is sequential.
        through_new = (1 - keep) * (1 - new * new)
        local = np.empty((steps, programs, 3, size), new.dtype)
        local[:, :, 2] = through_new * reset
        local[:, :, 0] = local[:, :, 2] * (1 - reset) * self._recalled[..., 2 * size :]
        local[:, :, 1] = (memory - new) * keep * (1 - keep)

        of_state = np.zeros_like(new)
        of_state[self._ends] = gradient
        back = self.weights["reader.weight_hh_l0"].T
        for step in range(steps - 1, 0, -1):
            recalled = (local[step] * of_state[step, :, None]).reshape(programs, -1)
            of_state[step - 1] += recalled @ back + of_state[step] * keep[step]
        local *= of_state[:, :, None]
        rows = local.reshape(steps * programs, -1)
        np.dot(memory.reshape(-1, size).T, rows, self.gradients["reader.weight_hh_l0"])
        rows.sum(axis=0, out=self.gradients["reader.bias_hh_l0"])
        local[:, :, 2] = through_new * of_state
        np.dot(self._letters.T, rows, self.gradients["reader.weight_ih_l0"])
        rows.sum(axis=0, out=self.gradients["reader.bias_ih_l0"])
