"""Take one loop of a profiled function apart: its hot path, its data flow, and edits to it."""
