"""Work with the compiler that a build names: ask it for its target, and compile with it."""
