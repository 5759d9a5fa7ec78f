"""Probe a torch encoder.  Run: python encoder.py"""

from torch import nn

import worldlab

encoder = nn.Sequential(nn.Linear(2, 32), nn.Tanh())  # a position (frame, 2) → (frame, 32)

results = worldlab.evaluate("probe", model=encoder, name="mine", seeds=[0], preset="quick")
scores = results[results.metric == "r2"]
print(scores.pivot(index="method", columns="condition", values="value").round(2))
