"""A model of one CPU: its pipeline, LLVM's scheduling tables, and the file that holds them."""
