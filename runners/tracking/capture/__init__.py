"""What is recorded of a script without its asking: its output, and its use of the machine."""
