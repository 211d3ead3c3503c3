"""Tables of cases: reading them, scoring their rows, and learning tables from them."""
