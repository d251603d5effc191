"""Compare builds under a policy with stock clang's."""
