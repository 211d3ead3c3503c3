"""The blocks of `diff` and `report`."""
