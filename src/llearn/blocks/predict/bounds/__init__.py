"""Lower bounds on a block's cycles, one for each part of the core that can be the bottleneck."""
