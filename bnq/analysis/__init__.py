"""Reasoning beyond one query: structure, explanations, decisions, ranking and sensitivity."""
