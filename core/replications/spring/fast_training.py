"""Each executor's training on a CPU, with gradients written by hand in NumPy."""

import numpy as np

from ...numerics.arrays import Array
from .fast_layers import Flat, Upper
from .networks import STATE, SUBSTEPS, SharedOde, SharedStep, WholeProgram


class FastSharedStep(Flat):
    """Rows are the single transitions, then each step of the rollouts.

    The transitions and the rollouts' first step depend on nothing, and go through as one span.
    """

    def __init__(self, network: SharedStep, singles: int, rollouts: int, steps: int) -> None:
        super().__init__(network)
        ends = [singles + rollouts * (step + 1) for step in range(steps)]
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._upper = Upper(self, network.layers, spans)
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


class FastSharedOde(Flat):
    """A span of rows for each evaluation of the field.

    Those of the first step hold the single transitions, and then the rollouts.
    """

    def __init__(self, network: SharedOde, singles: int, rollouts: int, steps: int) -> None:
        super().__init__(network)
        sizes = np.repeat([singles + rollouts, *[rollouts] * (steps - 1)], 2 * SUBSTEPS)
        spans = [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)]
        self._upper, self._substep_s = Upper(self, network.layers, spans), network.substep_s
        # A row is the state, the coordinate, the force, and a 1 that brings in the first bias.
        (inputs, width), dtype = self.weights["layers.0.weight"].shape, self._values.dtype
        self._inputs = np.ones((sizes.sum(), inputs + 2), dtype)
        self._entry = np.zeros((inputs + 2, width), dtype)
        self._linear = np.zeros((inputs + 2, STATE), dtype)
        buffers = (self._inputs, self._upper.first, self._upper.output)
        self._spans = [[each[span] for each in buffers] for span in spans]

    def differentiate(self, *batch: Array) -> float:
        before, after, start, drive, wanted, weight = batch
        weights, singles, rollouts = self.weights, len(before), len(start)
        self._entry[:-2], self._entry[-1] = weights["layers.0.weight"], weights["layers.0.bias"]
        self._linear[:-1] = weights["linear.weight"]
        first_drive = np.concatenate([before[:, STATE:], drive[0]])
        drives = [np.tile(first_drive, (2 * SUBSTEPS, 1)), *drive[1:].repeat(2 * SUBSTEPS, axis=0)]
        self._inputs[:, STATE:-1] = np.concatenate(drives)

        states = [self._advance(0, np.concatenate([before[:, :STATE], start]))]
        for step in range(1, len(drive)):
            states.append(self._advance(step, states[-1][-rollouts:]))
        missed, error = (
            states[0][:singles] - after,
            np.stack([s[-rollouts:] for s in states]) - wanted,
        )
        loss = float(np.vdot(error * weight, error) + np.vdot(missed, missed) / missed.size)

        self._upper.turn()
        pulls = 2 * weight * error
        for step in range(len(drive) - 1, 0, -1):
            pulls[step - 1] += self._retreat(step, pulls[step])
        self._retreat(0, np.concatenate([missed * (2 / missed.size), pulls[0]]))
        self._upper.collect()
        entry = self._inputs.T @ self._upper.first
        self.gradients["layers.0.weight"][:] = entry[:-2]
        self.gradients["layers.0.bias"][:] = entry[-1]
        self.gradients["linear.weight"][:] = (self._inputs.T @ self._upper.output)[:-1]
        return loss

    def _advance(self, step: int, state: Array) -> Array:
        for span in range(2 * SUBSTEPS * step, 2 * SUBSTEPS * (step + 1), 2):
            middle = state + self._substep_s / 2 * self._field(span, state)
            state = state + self._substep_s * self._field(span + 1, middle)
        return state

    def _retreat(self, step: int, gradient: Array) -> Array:
        """From the loss's gradient in the state after a step, that in the state before it."""
        for span in reversed(range(2 * SUBSTEPS * step, 2 * SUBSTEPS * (step + 1), 2)):
            of_middle = self._through_field(span + 1, self._substep_s * gradient)
            of_start = self._through_field(span, self._substep_s / 2 * of_middle)
            gradient = gradient + of_middle + of_start
        return gradient

    def _field(self, span: int, state: Array) -> Array:
        inputs, first, output = self._spans[span]
        inputs[:, :STATE] = state
        np.dot(inputs, self._entry, first)
        self._upper.forward(span)
        return output + np.dot(inputs, self._linear)

    def _through_field(self, span: int, gradient: Array) -> Array:
        _, first, output = self._spans[span]
        output[:] = gradient
        self._upper.backward(span)
        return np.dot(first, self._entry[:STATE].T) + np.dot(gradient, self._linear[:STATE].T)


class FastWholeProgram(Flat):
    """The GRU reads each distinct program once, and rows pick theirs by a one-hot product."""

    def __init__(self, network: WholeProgram, words: Array, rows: int) -> None:
        super().__init__(network)
        dtype, size = self._values.dtype, network.reader.hidden_size
        self._upper = Upper(self, network.layers, [slice(0, rows)])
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
