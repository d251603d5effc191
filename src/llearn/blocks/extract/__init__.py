"""Cut compiled code into basic blocks."""
