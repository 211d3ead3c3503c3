"""A writer for each format. Each turns a network into lines, and warns of what it had to change."""
