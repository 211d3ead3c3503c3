"""The rows of tables: their priors, and what a network keeps to tell how sure they are."""
