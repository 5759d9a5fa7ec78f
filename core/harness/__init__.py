"""What every test stands on: splits, windows, baselines, readouts and replay."""
