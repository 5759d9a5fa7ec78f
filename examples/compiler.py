"""A compiler that averages the coordinates of the nearest training recordings.

worldlab run sensor-consistency --set model=compiler:Nearest --set model.train=true
worldlab run fusion --preset quick --set model=compiler:Nearest --set model.train=true
"""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

Data = Mapping[str, np.ndarray]


class Nearest:
    def __init__(self, neighbours: int = 5) -> None:
        self.neighbours = neighbours

    def rows(self, data: Data) -> np.ndarray:
        records = [data[name] for name in ("recordings", "decay", "hysteresis") if name in data]
        return np.hstack([each.reshape(len(each), -1) for each in records])

    def fit(self, train: Data, dev: Data) -> None:
        self.tree, self.coordinates = KDTree(self.rows(train)), train["coordinate"]

    def locate(self, data: Data) -> np.ndarray:
        _, nearest = self.tree.query(self.rows(data), range(1, self.neighbours + 1))
        return self.coordinates[nearest].mean(axis=1)
