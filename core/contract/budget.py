"""Information budgets: a method is handed the channels that it declares, and no others."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..basics.errors import BudgetError, listing, unknown
from ..basics.text import check_name
from ..numerics.arrays import Array

TEST = "test"


@dataclass
class Budget:
    """What one method was handed, and what it spent. None means that it was not recorded."""

    method: str
    reads: set[str] = field(default_factory=set)
    supervision: set[str] = field(default_factory=set)
    oracle: bool = False
    train_units: int | None = None
    updates: int | None = None
    parameters: int | None = None
    samples: int | None = None
    """The futures drawn for each window, if it samples."""
    readout_supervision: set[str] | None = None
    readout_parameters: int | None = None
    """What is said of a readout is not counted in the method's own figures."""
    readout_reduction: str | None = None
    """How latents were reduced for the readout, if they were too wide to hold."""
    results_hash: str | None = None
    """On a dataset's own splits: seeds that share it have the same weights, and count as one."""
    planner: str | None = None
    """What chose actions with the method, if anything did."""
    candidates: int | None = None
    rounds: int | None = None
    model_calls: int | None = None
    """The most that one plan took: candidates in a round, rounds, and futures of the model."""


class Inputs(Mapping[str, Array]):
    """One split's channels, as one method sees them. `supervision` names those only for `fit`."""

    def __init__(
        self,
        method: str,
        split: str,
        arrays: dict[str, Array],
        supervision: Collection[str] = (),
        absent: Collection[str] = (),
    ) -> None:
        self._method, self._split, self._arrays = method, split, arrays
        self._supervision, self._absent = supervision, absent

    def inputs(self) -> "Inputs":
        """The channels that the method may predict from: these, without its supervision."""
        kept = {name: a for name, a in self._arrays.items() if name not in self._supervision}
        return Inputs(self._method, self._split, kept, (), self._absent)

    def __getitem__(self, channel: str) -> Array:
        if channel not in self._arrays:
            raise BudgetError(
                f"The method {self._method!r} reached for {channel!r} on the "
                f"{self._split.split()[0]} split, where its budget holds only: "
                f"{listing(self._arrays) or 'nothing'}; a model must list what it needs in its "
                "`reads`, or in its `supervision`, which only `fit` gets."
            )
        return self._arrays[channel]

    def get(self, channel: str, default: Any = None) -> Any:
        """The default only for an `absent` sensor. Any other channel that it lacks is a mistake."""
        return default if channel in self._absent else self[channel]

    def converted(self, convert: Callable[[Array], Any]) -> "Inputs":
        """The same channels, each put through `convert`."""
        arrays = {name: convert(array) for name, array in self._arrays.items()}
        return Inputs(self._method, self._split, arrays, self._supervision, self._absent)

    def __contains__(self, channel: object) -> bool:
        return channel in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


class Channels:
    """An experiment's data by channel and split, and the record of who was handed what.

    Reading a `privileged` channel at test time makes a method an oracle. An input that every
    method of the experiment may have is not privileged, however revealing it is.
    """

    def __init__(self) -> None:
        self._data: dict[str, Mapping[str, Array]] = {}
        self._privileged: set[str] = set()
        self.budgets: dict[str, Budget] = {}

    def add(self, name: str, splits: Mapping[str, Array], *, privileged: bool = False) -> None:
        """Hold a channel: an array for each split that has it."""
        self._data[check_name("channel", name)] = splits
        if privileged:
            self._privileged.add(name)

    def add_splits(
        self, splits: Mapping[str, Mapping[str, Array]], privileged: Collection[str] = ()
    ) -> None:
        """Hold several channels, given by split and then by name."""
        for name in dict.fromkeys(name for arrays in splits.values() for name in arrays):
            held = {split: arrays[name] for split, arrays in splits.items() if name in arrays}
            self.add(name, held, privileged=name in privileged)

    @property
    def names(self) -> list[str]:
        """The names of the channels that are held."""
        return list(self._data)

    def grant(
        self, method: str, *, reads: Collection[str] = (), supervision: Collection[str] = ()
    ) -> dict[str, Inputs]:
        """A method's data by split: `reads` on all of them, `supervision` on all but the tests.

        A test split is one whose name starts with 'test'. To predict on any other, pass the method
        that split's `inputs()`, or it would be scored on what it was shown.

        The arrays are copies, so no view leads back to the rest and no method can alter
        another's. A method with several parts takes a grant for each; its budget is their union.
        """
        for name in [*reads, *supervision]:
            if name not in self._data:
                raise BudgetError(unknown("channel", name, self._data))
        budget = self.budgets.setdefault(check_name("method", method), Budget(method))
        budget.reads.update(reads)
        budget.supervision.update(supervision)
        budget.oracle |= not self._privileged.isdisjoint(budget.reads)

        handed = {}
        for split in {split for splits in self._data.values() for split in splits}:
            names = reads if split.startswith(TEST) else [*reads, *supervision]
            arrays = {n: np.array(self._data[n][split]) for n in names if split in self._data[n]}
            handed[split] = Inputs(method, split, arrays, set(supervision) - set(reads))
        return handed

    def alike(self, method: str, source: str, **changes: Any) -> None:
        """Give a method the budget of the one that it is made from."""
        own = replace(copy.deepcopy(self.budgets[source]), method=method, **changes)
        self.budgets[check_name("method", method)] = own

    def read_out(
        self, method: str, supervision: str, parameters: int, reduction: str | None = None
    ) -> None:
        """Record that a method's results come through a readout that was taught a channel."""
        budget = self.budgets[method]
        budget.readout_supervision = {supervision, *(budget.readout_supervision or ())}
        budget.readout_parameters, budget.readout_reduction = int(parameters), reduction

    def spend(
        self,
        method: str,
        *,
        train_units: int | None,
        updates: int | None = 0,
        parameters: int | None = 0,
    ) -> None:
        """Record a method's training: units seen, gradient updates taken, numbers fitted."""
        budget, spent = self.budgets[method], (train_units, updates, parameters)
        budget.train_units, budget.updates, budget.parameters = (
            None if each is None else int(each) for each in spent
        )
