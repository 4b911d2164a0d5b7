"""The arguments of the commands. These modules import nothing heavy, so that --help is quick."""
