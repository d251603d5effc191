"""Score a model against measured blocks, beside llvm-mca."""
