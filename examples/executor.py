"""An executor that adds up the responses to single pulses, as if the system were linear.

worldlab run action-order --preset quick --set model=executor:Superposition --set model.train=true
"""

from collections.abc import Mapping

import numpy as np

Data = Mapping[str, np.ndarray]


class Superposition:
    def features(self, data: Data) -> np.ndarray:
        """(entity, program, feature): the last four actions, each times the coordinate."""
        pulses = np.array(
            [[[a == "A", a == "B"] for a in word.rjust(4, "R")[-4:]] for word in data["programs"]]
        )
        entities = np.pad(data["coordinate"], ((0, 0), (0, 1)), constant_values=1)
        return np.einsum("ei,pjk->epijk", entities, pulses).reshape(len(entities), len(pulses), -1)

    def fit(self, train: Data, dev: Data) -> None:
        rows = np.concatenate(self.features(train))
        self.weights = np.linalg.lstsq(rows, train["responses"].reshape(len(rows), -1))[0]

    def execute(self, data: Data) -> np.ndarray:
        responses = self.features(data) @ self.weights
        return responses.reshape(*responses.shape[:2], -1, 2)
