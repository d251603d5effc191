"""Read blocks from assembly, hex and tables, and write them as tables and data sets."""
