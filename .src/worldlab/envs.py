"""Importing this registers worldlab's environments with Gymnasium: `worldlab/PointMass-v0`."""

import worldlab.core.worlds.point_mass.environment  # noqa: F401
