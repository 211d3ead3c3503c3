"""How far the answers of a fitted network could move if there were unlimited cases."""
