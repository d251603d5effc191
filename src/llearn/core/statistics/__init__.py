"""Statistics that several parts use: boosted trees, and bootstrap intervals."""
