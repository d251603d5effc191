"""Turn one source file into IR, with clang or with its language's own compiler."""
