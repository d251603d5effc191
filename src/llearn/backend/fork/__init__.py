"""Start a new backend from one of LLVM's."""
