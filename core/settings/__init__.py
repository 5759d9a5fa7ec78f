"""What a run is made with: its typed config, the user's code, the machine, and their masks."""
