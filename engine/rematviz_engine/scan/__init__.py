"""Many kernels at once: rank them, pair them with earlier ones, and hold them to a budget."""
