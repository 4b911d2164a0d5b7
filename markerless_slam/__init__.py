"""Decentralised multi-robot SLAM in which robots recognise each other without markers."""

__version__ = "0.1.0"
