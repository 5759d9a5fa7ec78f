"""Sensor recordings: entities × conditions × repeats, a feature vector per sensor."""
