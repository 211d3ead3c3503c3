"""Fitting regressions together with the tables that gaps and hidden states tie them to."""
