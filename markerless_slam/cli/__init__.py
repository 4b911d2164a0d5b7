"""The `markerless-slam` command: one module for each subcommand."""
