"""Compile and link under a policy, and weigh the result."""
