"""Write a hook for a target: adapt other targets' bodies, and keep those that clang accepts."""
