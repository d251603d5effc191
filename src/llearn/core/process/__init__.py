"""Run other programs, within limits and confined."""
