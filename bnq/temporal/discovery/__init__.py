"""Finding the arrows of a network over time in a log."""
