"""Write a hook for a real target: adapt the siblings' bodies, and have clang judge them."""
