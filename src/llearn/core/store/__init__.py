"""Write outputs and caches, so that an interruption loses nothing and a rerun repeats nothing."""
