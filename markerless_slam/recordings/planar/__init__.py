"""Self-calibration of robots on a floor that log speed commands, and range and bearing to what they see."""
