"""Fit a model's three parts to measurements: its tables, its pipeline and its residual."""
