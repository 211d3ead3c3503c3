"""Following a network over time through a log, without unrolling it."""
