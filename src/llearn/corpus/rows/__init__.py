"""Decide which files become rows of a corpus, and fill in those rows."""
