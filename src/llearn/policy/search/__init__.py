"""Search for better decisions than LLVM's, and learn from what the search finds."""
