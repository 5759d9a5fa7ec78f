"""The random generators that a model can draw from: the global ones, and any that it holds."""

import inspect
import random
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch

_KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
_MOST_OBJECTS = 100_000


class Generators:
    """Those of some models, as they are found now."""

    def __init__(self, *models: object) -> None:
        self._held = [each for each in held(models) if isinstance(each, _KINDS)]

    def seed(self, seed: int) -> None:
        """Start each on a stream of its own."""
        every = self._every()
        seeds = np.random.SeedSequence(seed).generate_state(len(every)).tolist()
        for each, own in zip(every, seeds, strict=True):
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = type(each.bit_generator)(own).state
            else:
                (each.manual_seed if isinstance(each, torch.Generator) else each.seed)(own)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Afterwards each is as it was."""
        with ExitStack() as stack:
            for each in self._every():
                if isinstance(each, np.random.Generator):
                    stack.callback(setattr, each.bit_generator, "state", each.bit_generator.state)
                elif hasattr(each, "getstate"):
                    stack.callback(each.setstate, each.getstate())
                else:
                    stack.callback(each.set_state, each.get_state())
            yield

    def _every(self) -> list[Any]:
        """CUDA's come last, since there are none until it has started."""
        own = (each for each in self._held if not isinstance(each, random.SystemRandom))
        return [random, np.random, torch.default_generator, *own, *torch.cuda.default_generators]


def held(model: object) -> Iterator[object]:
    """What a model holds, nearest first, and the generators in the modules that define it."""
    seen, waiting = {id(model)}, deque([model])
    while waiting and len(seen) < _MOST_OBJECTS:
        yield (each := waiting.popleft())
        for inner in _within(each):
            if id(inner) not in seen and type(inner) not in weakref.ProxyTypes:
                seen.add(id(inner))
                waiting.append(inner)
    yield from waiting


def _within(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        found = [each for each in value.__globals__.values() if isinstance(each, _KINDS)]
        with suppress(ValueError):  # a cell that is still empty
            found += [cell.cell_contents for cell in value.__closure__ or ()]
        return found
    if inspect.isclass(value):
        theirs = not str(value.__module__).startswith(("builtins", "torch.", "numpy"))
        return [*vars(value).values(), *value.__bases__] if theirs else []
    if inspect.ismodule(value) or isinstance(value, (torch.Tensor, *_KINDS)):
        return []
    with suppress(AttributeError):  # not by `getattr`, since a `__getattr__` may raise anything
        return [*object.__getattribute__(value, "__dict__").values(), type(value)]
    return [type(value)]
