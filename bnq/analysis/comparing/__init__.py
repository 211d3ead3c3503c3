"""Whether two distributions mean the same, however they are written."""
