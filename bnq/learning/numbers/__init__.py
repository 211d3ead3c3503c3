"""Regressions within `learn`: for a numeric target, and for a numeric column that has parents."""
