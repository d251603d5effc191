"""Find the loops in machine code, and make a block of each path through one."""
