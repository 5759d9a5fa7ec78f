"""`sensor-consistency`: do two sensors, fitted apart, predict the same responses?"""
