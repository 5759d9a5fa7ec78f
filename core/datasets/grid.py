"""The surfaces and scan conditions of Cluster Haptic, which `synthetic-haptic` shares."""

import itertools

from .dataset import Axis

NAME = "cluster-haptic"

AXES = (Axis("direction", "circular", 360.0), Axis("speed", "numeric"), Axis("force", "numeric"))
CONDITIONS = tuple(
    (float(direction), float(speed), float(force))
    for direction, speed, force in itertools.product(
        range(0, 360, 45), range(20, 70, 10), (500, 1000)
    )
)
REPEATS = (0, 1)

_SIZES = {
    "wood": 38,
    "stones": 11,
    "polymers": 16,
    "metals": 9,
    "glass": 5,
    "composites": 3,
    "ceramics": 5,
    "biodegradable": 15,
    "cloths": 16,
}
MATERIALS = tuple(_SIZES)
GROUPS = tuple(index for index, size in enumerate(_SIZES.values()) for _ in range(size))
"""For each surface id, its place in MATERIALS."""
