"""Episodes whose last step was recorded after the environment had been reset."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...basics.hashing import digest
from ..frames import Frames
from .taking import Taken


def end_in_resets(parts: Sequence[Taken]) -> bool:
    """Whether last steps are the first of other episodes, more often than chance would have it.

    Where several environments ran side by side, that other episode need not be the next.
    """
    if len(parts := [part for part in parts if len(part) > 2]) < 2:
        return False
    for firsts, earlier, lasts in _ends(parts):
        known = Counter(firsts)
        ends = zip(firsts, earlier, lasts, strict=True)
        jumped = sum(known[last] > (last == first) and last != e for first, e, last in ends)
        by_chance = sum(each in known for each in earlier)
        in_turn = firsts[1:] == lasts[:-1] != earlier[:-1] and len(known) > 2
        if in_turn or (jumped >= len(parts) / 2 and by_chance < jumped / 4):
            return True
    return False


def _ends(parts: Sequence[Taken]) -> Iterator[list[list[str]]]:
    """Hashes of the first and the last two steps: of the sensors, the state, or else the frames."""
    steps = np.array([0, -2, -1])
    for role in ("vectors/", "state/"):
        if keys := [key for key in parts[0].arrays if key.startswith(role)]:
            rows = [np.hstack([part.arrays[key][steps] for key in keys]) for part in parts]
            yield [[digest(each[at].tobytes()) for each in rows] for at in range(3)]
    name, clip = next(iter(parts[0].cameras.items()), ("", None))
    # Decoding is slow, and a video's frames never come back exactly.
    if clip and clip.format != "video" and not parts[0].arrays.keys() - {"actions"}:
        frames = Frames([part.cameras[name][steps] for part in parts])
        hashes = [digest(frames[np.array(row)].tobytes()) for row in range(3 * len(parts))]
        yield [hashes[at::3] for at in range(3)]
