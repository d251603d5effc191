"""The page that a study writes."""
