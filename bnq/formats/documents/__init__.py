"""Changing a network, and writing it back into the YAML text that it came from."""
