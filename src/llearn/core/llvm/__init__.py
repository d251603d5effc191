"""Find and install LLVM, compile modules with it, and read what it writes."""
