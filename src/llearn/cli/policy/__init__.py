"""`llearn policy`."""
