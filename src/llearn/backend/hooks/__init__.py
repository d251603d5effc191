"""Which hooks a backend lacks, which have changed, and how other targets implement one."""
