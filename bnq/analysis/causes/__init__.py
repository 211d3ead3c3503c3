"""Whether the cases that a network was fitted to can tell the effect of an intervention."""
