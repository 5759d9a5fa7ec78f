"""The search for the generators that a model holds."""

import numpy as np
import pydantic

from worldlab.core.models.randomness import held


class Settings(pydantic.BaseModel):
    width: int = 3


def test_it_goes_past_a_pydantic_object():
    rng = np.random.default_rng(0)
    assert any(each is rng for each in list(held([Settings(), [rng]])))
