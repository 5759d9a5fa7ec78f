"""`fusion`: do two partial observations predict better together than either alone?"""
