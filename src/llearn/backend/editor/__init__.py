"""Complete code and implement hooks in an editor, as a language server."""
