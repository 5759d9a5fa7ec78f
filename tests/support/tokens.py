"""Latents of many tokens that hold a position in known ways, among noise."""

import numpy as np

CASES = ("few tokens", "distractors", "faint", "two numbers", "lit token")


def latents(case, rows, side, channels):
    """Latents (row, side² × channel), and the positions (row, 2), which have unit variance."""
    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((rows, side**2, channels), dtype=np.float32)
    places = rng.uniform(size=(rows, 2))
    positions = (places - 0.5) * 12**0.5
    signal = np.tensordot(positions, rng.normal(size=(2, 3, channels)) / 2**0.5, axes=1)
    if case == "few tokens":  # three, of a ten-thousandth of the others' variance
        tokens[:, :3] = 0.01 * (tokens[:, :3] + signal)
    elif case == "distractors":  # 50 causes, of 100 times the variance, in every token
        tokens[:, :3] += signal
        causes = rng.standard_normal((rows, 50), dtype=np.float32)
        for token in tokens.swapaxes(0, 1):
            token += causes @ rng.standard_normal((50, channels), dtype=np.float32) * 2**0.5
    elif case == "faint":  # three tokens, with a 25th of their noise's variance
        tokens[:, :3] += 0.2 * signal
    elif case == "two numbers":
        tokens[:, 0, :2] = positions
    else:  # the same pattern, in whichever token the position lies
        lit = (places * side).astype(int) @ [side, 1]
        tokens[np.arange(rows), lit] += 4 * rng.normal(size=channels)
    return tokens.reshape(rows, -1), positions
