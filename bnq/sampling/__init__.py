"""The samplers, and the error bars that say how far to trust them."""
