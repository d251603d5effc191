"""What can be tried on a hot function, and in which order."""
