"""What other programs embed. The names are exported by the top package; see docs/python.md."""
