"""A mass on a spring, a dashpot and a plastic slider, and the two experiments on it."""
