"""What the experiments on episodes share: settings, splits, baselines and readouts."""
