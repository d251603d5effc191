"""Machine learning for compilers, on stock LLVM."""

__version__ = "0.2.0"
