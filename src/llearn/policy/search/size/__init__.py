"""Smaller programs: search for decisions, and learn from what the search finds."""
