"""`llearn study`: a codebase's pairs, blocks and traces, and the report on them."""
