"""Copy the runs in a folder of TensorBoard event files."""
