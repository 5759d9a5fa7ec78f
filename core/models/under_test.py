"""A model under test. Baselines and users' models are called, checked and charged alike."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from ..basics.blame import blamed
from ..basics.errors import (
    ExperimentError,
    ModelRaisedError,
    UnsupportedError,
    UntrainedError,
    listing,
    unknown,
)
from ..contract.budget import Inputs
from ..contract.experiment import Context
from ..contract.records import Artifact
from ..numerics.arrays import Array, LazyRows, SharedRow
from .adapters import adapted
from .answers import Shape, checked
from .checkpoints import torch_bytes
from .config import Model
from .loading import check_unseen, load
from .protocols import CHANNELS
from .randomness import Generators
from .training import size_of


class ModelUnderTest:
    """`train` says whether `fit` is to be called. A rehearsal never calls it.

    `budget` is what the run that trained the model has declared.
    """

    def __init__(
        self,
        name: str,
        model: Any,
        context: Context,
        *,
        train: bool = False,
        budget: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.model, self.train, self._context = name, model, train, context
        self._declared = budget or {}
        self._torch = isinstance(model, torch.nn.Module)
        if self._torch:
            model.to(context.device).eval()

    @cached_property
    def generators(self) -> Generators:
        """Those that it can draw from."""
        return Generators(self.model)

    def offers(self, method: str) -> bool:
        """Whether the model has that method. Calling one that predicts is not taken to encode."""
        if method == "__call__" and self.offers("predict"):
            return False
        return callable(getattr(self.model, method, None))

    def declared(self, attribute: str, usual: Collection[str], held: Collection[str]) -> list[str]:
        """The channels among `held` that its `reads` or `supervision` lists, or else `usual`."""
        names = getattr(self.model, attribute, None)
        if names is None:
            return list(usual)
        if not isinstance(names, list | tuple | set | frozenset):
            raise ExperimentError(
                f"Expected {self.name}.{attribute} to be a list of channels, but got {names!r}."
            )
        for name in names:
            if name not in (*CHANNELS, *held):
                known = dict.fromkeys([*held, *CHANNELS])
                raise ExperimentError(f"{self.name}.{attribute}: {unknown('channel', name, known)}")
        return [name for name in names if name in held]

    def grant(self, reads: Collection[str], supervision: Collection[str] = ()) -> dict[str, Inputs]:
        """The model's data by split. The arguments are what it gets if it declares nothing."""
        channels = self._context.channels
        return channels.grant(
            self.name,
            reads=self.declared("reads", reads, channels.names),
            supervision=self.declared(
                "supervision", supervision if self.train else (), channels.names
            ),
        )

    def fit(self, train: Inputs, dev: Inputs, units: int, copy: str = "") -> None:
        """Train it if that was asked for, and record what it spent. `copy` tells copies apart."""
        context, updates = self._context, None
        if self.train and not context.rehearsing:
            fit = partial(self._trained, train, dev)
            self.model, updates = context.fitted(f"{self.name} {copy}", fit)
        spent = {
            "train_units": units if self.train else getattr(self.model, "train_units", None),
            "updates": updates
            if type(updates) is int
            else getattr(self.model, "train_updates", None),
            "parameters": size_of(self.model) if self._torch else None,
        }
        declared = {key: value for key, value in self._declared.items() if value is not None}
        context.channels.spend(self.name, **{key: declared.get(key, spent[key]) for key in spent})
        budget = context.channels.budgets[self.name]
        budget.supervision.update(declared.get("supervision", ()))
        budget.oracle |= declared.get("oracle", False)

    def _trained(self, train: Inputs, dev: Inputs) -> tuple[Any, Any]:
        self._context.progress(0, f"training {self.name}")
        with blamed(f"{self.name}.fit"), torch.enable_grad():
            self._mode(training=True)
            updates = self.model.fit(train.converted(self.given), dev.converted(self.given))
            self._mode(training=False)
        return self.model, updates

    def weights(self, name: str = "trained") -> Iterator[Artifact]:
        """The weights of a torch model after `fit`."""
        if self.train and self._torch:
            yield Artifact(f"{name}.safetensors", torch_bytes(self.model.state_dict()))

    def ask(self, method: str, data: Inputs | Array, shape: Shape) -> Array:
        """A method's answer, which must have that shape; None in it allows any size."""
        return checked(f"{self.name}.{method}", self.call(method, data), shape)

    def call(self, method: str, data: Inputs | Array) -> Any:
        """A method's answer as it comes.

        Every prediction passes through here, so this is where supervision is withheld.
        """
        if isinstance(data, Inputs):
            given = data.inputs().converted(self.given)
        else:
            given = self.given(data)
        try:
            with blamed(f"{self.name}.{method}"), torch.no_grad():
                return getattr(self.model, method)(given)
        except ModelRaisedError:
            if self.train and self._context.rehearsing:
                raise UntrainedError from None
            raise

    @contextmanager
    def encoding_by(self, wrapper: Callable[..., Any]) -> Iterator[None]:
        """Meanwhile, a call of its `encode` goes to `wrapper`, with the real one put first."""
        held = getattr(self.model, "__dict__", {})
        before = {"encode": held["encode"]} if "encode" in held else {}
        held["encode"] = partial(wrapper, self.model.encode)
        try:
            yield
        finally:
            del held["encode"]
            held.update(before)

    def _mode(self, *, training: bool) -> None:
        if self._torch:
            torch.nn.Module.train(self.model, training)

    def given(self, array: Array | LazyRows | SharedRow) -> Any:
        """A copy for each call, since models are free to work in place.

        A `SharedRow` is copied once, and cannot be written to.
        """
        if isinstance(array, LazyRows):
            return array.then(self.given)
        if isinstance(array, SharedRow):
            broadcast: Any = torch.broadcast_to if self._torch else np.broadcast_to
            return broadcast(self.given(array.row), (array.rows, *array.row.shape))
        if not self._torch or array.dtype.kind == "U":
            return np.array(array)
        floats = (p.dtype for p in self.model.parameters() if p.is_floating_point())
        dtype = next(floats, torch.float32) if array.dtype.kind == "f" else None
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self._context.device)


def own_model(
    config: Model, context: Context, methods: Sequence[str], taken: Collection[str]
) -> ModelUnderTest:
    """The user's model, which must offer one of `methods` and not be named as one of `taken`."""
    if config.method in taken:
        raise ExperimentError(f"Another method is called {config.method!r}; set model.name.")
    model = adapted(load(config, context))
    budget = context.training.budget_of(config.method) if context.training else None
    subject = ModelUnderTest(config.method, model, context, train=config.train, budget=budget)
    for wanted in [methods, *([["fit"]] if config.train else [])]:
        if not any(map(subject.offers, wanted)):
            defined = vars(type(subject.model))
            has = [name for name in defined if not name.startswith("_") and subject.offers(name)]
            would_do = (each for each in wanted if each != "__call__" or "predict" not in has)
            raise (ExperimentError if wanted == ["fit"] else UnsupportedError)(
                f"Expected {config.method} to have the method {' or '.join(would_do)}, "
                f"but it is a {type(subject.model).__name__} with {listing(has) or 'none'}."
            )
    check_unseen(config, model, context)
    return subject
