"""Sightings of teammates by their shape: detector, pose network and refinement."""
