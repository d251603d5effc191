"""Time trials against the best build so far, and keep those that gain."""
