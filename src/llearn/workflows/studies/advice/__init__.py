"""What to try for each hot loop, from its machine code, its samples and the compiler's remarks."""
