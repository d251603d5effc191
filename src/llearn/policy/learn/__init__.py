"""Train policies for code that they have not seen."""
