"""For the reviewer of a model: `diff` says what changed, and `report` says what it is."""
