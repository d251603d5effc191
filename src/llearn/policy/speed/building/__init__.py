"""Build the program: whole, with other code for its hot functions, or to see what those do."""
