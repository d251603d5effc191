"""Fit the three parts of a model to measurements: scheduling tables, pipeline and trees."""
