"""What the allocator made of a function, read from its assembly: spills, scratch and liveness."""
