"""What `worldlab.open` and `worldlab.evaluate` give a Python program."""
