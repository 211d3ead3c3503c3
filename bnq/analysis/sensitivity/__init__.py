"""How an answer depends on each of a network's numbers and named parameters."""
