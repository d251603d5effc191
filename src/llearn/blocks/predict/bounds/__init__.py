"""Lower bounds on a block's cycles, one for each part of the core that can hold it up."""
