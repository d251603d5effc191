"""`llearn blocks`."""
