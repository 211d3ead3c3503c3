"""Checking a network: the problems in its file, and the conditions under `expect`."""
