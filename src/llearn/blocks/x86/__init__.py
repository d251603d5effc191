"""What x86-64 bytes mean, on any CPU."""
