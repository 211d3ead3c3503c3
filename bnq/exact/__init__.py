"""Exact inference: plan a tree of pairwise contractions, then run it up and down."""
