"""Backend code."""
