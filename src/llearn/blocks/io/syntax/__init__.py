"""Read each kind of assembly text and listing as statements that llvm-mc understands."""
