"""A dataset of episodes in memory."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..basics.errors import InputError, unknown
from ..basics.hashing import digest
from ..datasets.splits import Splits, version
from ..numerics.arrays import Array, Bundle, sections
from ..numerics.meanings import Meanings
from . import columns, stored
from .frames import Clip, FrameFile, Frames
from .splitting import Splitting
from .windows import TrainingWindows


@dataclass(eq=False, repr=False)
class EpisodeSet:
    """A dataset of episodes, as `Lab.episodes` returns it.

    Every array has a row for each step, with one episode after another. If gaps in time have cut a
    recording into parts, they share its id, and so its split.
    """

    kind: ClassVar[Literal["episodes"]] = "episodes"

    name: str
    ids: Sequence[str]
    lengths: Array
    vectors: Mapping[str, Array]
    """Sensors, each (row, width)."""
    cameras: Mapping[str, Sequence[Clip]]
    """Sensors with a clip for each episode."""
    state: Mapping[str, Array]
    """Quantities in their order, each (row,) or (row, width)."""
    angles: Sequence[str] = ()
    """The quantities that are wholly angles in radians."""
    actions: Array | None = None
    """(row, width), or whole numbers (row,). An episode's absent last action is 0."""
    visible: Array | None = None
    groups: Sequence[str] | None = None
    step_s: float | None = None
    synthetic: bool = False
    report: Mapping[str, Any] = field(default_factory=dict)
    """What the import found, as `notes`."""
    splits: Splits | None = None
    column_kinds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each of `numbers`, unless `angles` and the shape of `actions` tell all there is."""
    column_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each of `numbers`, where they are known."""

    def __repr__(self) -> str:
        return f"<{len(self.ids):,} episodes of {self.name!r}, with {self.lengths.sum():,} steps>"

    @property
    def units(self) -> Sequence[str]:
        """The names of what its splits are made of."""
        return self.ids

    @cached_property
    def starts(self) -> Array:
        """The row of each episode's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def steps_left(self) -> Array:
        """For each row, the steps from it to the end of its episode, itself included."""
        return np.repeat(self.starts + self.lengths, self.lengths) - np.arange(self.lengths.sum())

    def numbers(self) -> dict[str, Array]:
        """'vectors/NAME', 'state/NAME' and 'actions', each as (row, column)."""
        return {
            key: values.reshape(len(values), -1)
            for key, values in self.arrays().items()
            if key not in ("lengths", "visible")
        }

    @cached_property
    def meanings(self) -> dict[str, Meanings]:
        """What each column of `numbers` is."""
        return columns.meanings_of(self)

    def names_of(self, key: str) -> list[str]:
        """The names of the columns of one of `numbers`."""
        numbered = (f"column {at}" for at in range(len(self.meanings[key])))
        return list(self.column_names.get(key) or numbered)

    def steadied(self) -> "EpisodeSet":
        """The same, but that what changes only by rounding does not change at all."""
        every = [*self.vectors.values(), *self.state.values()]
        largest = max((float(np.abs(each).max()) for each in every), default=0)
        vectors, state = (
            {name: columns.steadied(each, self.starts, largest) for name, each in arrays.items()}
            for arrays in (self.vectors, self.state)
        )
        return self._at(slice(None), vectors=vectors, state=state)

    def skipping(self, frame_skip: int) -> "EpisodeSet":
        """Every so many steps of each episode, with the actions between them side by side."""
        if frame_skip == 1:
            return self
        steps = np.repeat(self.lengths, self.lengths) - self.steps_left
        rows = np.flatnonzero(steps % frame_skip == 0)
        kinds = {key: [one.kind for one in each.each] for key, each in self.meanings.items()}
        return self._at(
            rows,
            lengths=-(-self.lengths // frame_skip),
            cameras={n: [c[::frame_skip] for c in clips] for n, clips in self.cameras.items()},
            actions=None if self.actions is None else self.actions_from(rows, frame_skip),
            step_s=self.step_s and self.step_s * frame_skip,
            column_kinds={k: e * frame_skip if k == "actions" else e for k, e in kinds.items()},
            column_names={},
        )

    def actions_from(self, rows: Array, steps: int) -> Array:
        """For each row, so many actions side by side. They are 0 where the episode has fewer."""
        assert self.actions is not None
        stacked = self.actions.take(rows[..., None] + np.arange(steps), axis=0, mode="clip")
        stacked[self.steps_left[rows] <= steps] = 0
        return stacked.reshape(*rows.shape, steps * self.actions[0].size)

    def _at(self, rows: Array | slice, **changes: Any) -> "EpisodeSet":
        """Only some rows of its arrays. `changes` must bring the other fields into line."""
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        own |= {key: own[key][rows] for key in ("actions", "visible") if own[key] is not None}
        own |= {key: {n: e[rows] for n, e in own[key].items()} for key in ("vectors", "state")}
        return EpisodeSet(**own | changes)

    @cached_property
    def contents(self) -> list[str]:
        """A hash for each episode, which is the same where two recordings hold the same."""
        numbers = [*self.vectors.values(), *self.state.values()]
        hashes: dict[str, str] = {}
        for name, start, end in zip(self.ids, self.starts, self.starts + self.lengths, strict=True):
            parts = [each[start:end] for each in numbers]
            parts += [] if self.actions is None else [self.actions[start : end - 1]]
            before = f"{hashes.get(name)} {end - start}".encode()
            plain = ((each + 0).tobytes() for each in parts)  # which makes −0 plain 0
            hashes[name] = digest(b"".join([before, *plain]))
        # Decoding is slow, so frames are looked at only where the numbers agree, and only a few.
        alike, cameras = Counter(hashes.values()), list(map(Frames, self.cameras.values()))
        in_doubt = {name for name in hashes if cameras and alike[hashes[name]] > 1}
        for name, start, length in zip(self.ids, self.starts, self.lengths, strict=True):
            if name in in_doubt:
                rows = start + np.array([0, length // 2, length - 1])
                frames = (each[rows].tobytes() for each in cameras)
                hashes[name] = digest(b"".join([hashes[name].encode(), *frames]))
        return [hashes[name] for name in self.ids]

    def with_splits(self, splits: Splits | None) -> Self:
        """The same episodes, split in another way."""
        other = copy.copy(self)
        other.splits = splits
        return other

    def draw_splits(self, rng: np.random.Generator) -> dict[str, Array]:
        """The positions of each split's episodes: 60 / 20 / 20, of whole groups."""
        return Splitting(self, None, 1).splits(rng)

    def split(self, name: str) -> "EpisodeSet":
        """The episodes of one split, as a dataset of their own."""
        if self.splits is None:
            raise InputError(
                f"The dataset {self.name!r} has no splits; give them with the data, or draw them "
                f"with `worldlab data split {self.name}`."
            )
        if name not in self.splits.members:
            raise InputError(unknown("split", name, self.splits.members))
        chosen = self.splits.positions(self.ids)[name]
        rows = np.repeat(np.isin(np.arange(len(self.ids)), chosen), self.lengths)
        return self._at(
            rows,
            name=f"{self.name}-{name}",
            ids=[self.ids[index] for index in chosen],
            lengths=self.lengths[chosen],
            cameras={n: [clips[index] for index in chosen] for n, clips in self.cameras.items()},
            groups=self.groups and [self.groups[index] for index in chosen],
            report={},
            splits=None,
        )

    def windows(self, steps: int, frame_skip: int = 1) -> TrainingWindows:
        """Every stretch of `steps` steps within an episode, to train on."""
        return TrainingWindows(self, steps, frame_skip)

    @property
    def sensors(self) -> list[str]:
        """The name of each sensor, cameras first."""
        return [*self.cameras, *self.vectors]

    @cached_property
    def still(self) -> list[str]:
        """The quantities that never move, and so cannot be scored."""
        return [name for name, values in self.state.items() if (values == values[0]).all()]

    @property
    def files(self) -> list[FrameFile]:
        """The files that hold its frames."""
        sources = (clip.source for clips in self.cameras.values() for clip in clips)
        return list({s.sha256: s for s in sources if isinstance(s, FrameFile)}.values())

    @property
    def stays_in_place(self) -> bool:
        """Whether its frames are in files too large to copy into the database."""
        return sum(file.size for file in self.files if file.data is None) > stored.SMALL_FILES_BYTES

    def check_files(self) -> None:
        """Raise InputError if a file that stayed where it was is missing or has changed."""
        for file in self.files:
            if fault := file.fault():
                raise InputError(
                    f"The dataset {self.name!r} keeps frames in {file.path}, which {fault}; "
                    "put it back, or run `worldlab data add` where the data is now."
                )

    def shape(self) -> dict[str, Any]:
        """The dataset's sizes, as a list of datasets shows them."""
        actions = self.actions
        return {
            "kind": self.kind,
            "episodes": len(self.ids),
            "steps": int(self.lengths.sum()),
            "groups": len(set(self.groups or ())),
            "sensors": {name: values.shape[1] for name, values in self.vectors.items()},
            "cameras": {name: list(clips[0].shape) for name, clips in self.cameras.items()},
            "actions": 0 if actions is None else actions[0].size,
            "quantities": len(self.state),
        }

    def remarks(self) -> list[str]:
        """What whoever adds it should know: what its columns are, and where its frames are."""
        elsewhere = "Its frames stay in their files, which every worker must find at the same path."
        return [*columns.sentences(self), *([elsewhere] if self.stays_in_place else [])]

    def arrays(self) -> dict[str, Array]:
        """All its numbers but the frames, by name."""
        plain = {"lengths": self.lengths, "actions": self.actions, "visible": self.visible}
        named = sections({"vectors": self.vectors, "state": self.state})
        return {name: array for name, array in plain.items() if array is not None} | named

    def description(self) -> dict[str, Any]:
        """What is needed to read its arrays."""
        plain = ("ids", "angles", "groups", "step_s", "synthetic")
        orders = {"vectors": list(self.vectors), "state": list(self.state)}
        kinds = {"column_kinds": self.column_kinds} if self.column_kinds else {}
        return {"kind": self.kind} | {key: getattr(self, key) for key in plain} | orders | kinds

    def to_bytes(self) -> bytes:
        """The stored form, without the name, the report and the splits."""
        return stored.bundle_of(self).to_bytes()

    @staticmethod
    def from_bundle(name: str, bundle: Bundle) -> "EpisodeSet":
        """The inverse of `to_bytes`."""
        episodes = EpisodeSet(name, **stored.fields_of(name, bundle)).steadied()
        # Packing gave the frames of arrays other positions, which must not make another version.
        episodes.content_hash = bundle.labels["fingerprint"]
        return episodes

    def fingerprint(self) -> str:
        """A hash of the content and the splits."""
        return version(self.content_hash, self.splits)

    @cached_property
    def content_hash(self) -> str:
        """A hash of the content, whatever its name and wherever its files are."""
        values = {
            name: [array.shape, digest(array.astype("<f8").tobytes())]
            for name, array in self.arrays().items()
        }
        frames = [[name, [c.fingerprint() for c in clips]] for name, clips in self.cameras.items()]
        return digest([self.description(), values, frames])
