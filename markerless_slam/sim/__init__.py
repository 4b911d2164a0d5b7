"""A simulator of rover missions on volcanic ground."""
