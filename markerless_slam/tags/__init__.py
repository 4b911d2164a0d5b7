"""Sightings of teammates by their AprilTag arrays."""
