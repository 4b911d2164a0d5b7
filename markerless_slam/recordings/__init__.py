"""Readers of bags and public data set formats."""
