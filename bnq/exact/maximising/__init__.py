"""Bounds that spare a maximum the tables that elimination would make."""
