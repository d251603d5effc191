"""Read compiler commands as clang does, and reduce them to the flags that affect code."""
