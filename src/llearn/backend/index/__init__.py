"""The index of a compiler's backends, from which every other command works."""
