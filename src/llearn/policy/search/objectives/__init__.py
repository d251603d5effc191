"""How a search judges a build: by its bytes, by its spills, or by an outside measure."""
