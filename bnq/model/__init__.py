"""Networks, queries and answers: the values that every other layer shares."""
