"""Log the decisions of LLVM's advisors, or make them from Python."""
