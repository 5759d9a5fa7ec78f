"""`open-loop`: how fast does a model's error grow when it runs on its own predictions?"""
