"""`bnq explore`: a page that shows a network, and the thin layer between it and the Engine."""
