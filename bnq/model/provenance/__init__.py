"""Where a network came from: the document that it was written as, or the cases of its fit."""
