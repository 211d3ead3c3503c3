"""Answering the same question for every row of a table, and measuring the predictions."""
