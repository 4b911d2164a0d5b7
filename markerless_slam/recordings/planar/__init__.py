"""Self-calibration of robots on a floor that log speed commands, and range and bearing to what they see.

Points on the floor are complex numbers, x + iy, so that a product with exp(i angle) turns them.
"""
