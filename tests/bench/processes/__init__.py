"""What runs in the processes that the benchmark measures."""
