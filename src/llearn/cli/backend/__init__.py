"""`llearn backend`."""
