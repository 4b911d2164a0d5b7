"""The team's pose graph, built from records and solved with iSAM2."""
