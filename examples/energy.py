"""The energy of the DFKI double pendulum, by its makers' parameters, as a law for `constraints`.

Store its recordings as `double-pendulum`, and then run `constraints` with invariant=energy:energy.
"""

from typing import Any

import numpy as np

M1, M2, L1, R1, R2, I1, I2, G = 0.52346, 0.62557, 0.2, 0.2, 0.25569, 0.031887, 0.050870, 9.81


def energy(state: Any) -> np.ndarray:
    """In joules, for states whose quantities `angle` and `velocity` are each (row, 2)."""
    (q1, q2), (v1, v2) = state["angle"].T, state["velocity"].T
    coupling = M2 * L1 * R2 * np.cos(q2)
    shoulder = I1 + I2 + M2 * L1**2 + 2 * coupling
    kinetic = shoulder * v1**2 / 2 + (I2 + coupling) * v1 * v2 + I2 * v2**2 / 2
    return kinetic - G * ((M1 * R1 + M2 * L1) * np.cos(q1) + M2 * R2 * np.cos(q1 + q2))
