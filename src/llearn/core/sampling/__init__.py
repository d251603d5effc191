"""Find where a run of a program spent its CPU time, by sampling it or from a perf.data file."""
