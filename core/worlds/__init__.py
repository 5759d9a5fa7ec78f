"""The simulated systems. They know nothing of the experiments that use them."""
