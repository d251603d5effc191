"""Questions about a backend's hooks: which it lacks, which have changed, and how others do them."""
