"""Time blocks on this machine, without counters or privileges."""
