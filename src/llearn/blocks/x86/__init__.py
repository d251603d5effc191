"""Decode and print x86-64 instructions. Nothing here depends on a particular CPU."""
