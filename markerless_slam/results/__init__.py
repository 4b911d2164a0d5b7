"""Trajectories, metrics and the report."""
