"""Finding a real LLVM, and running it with no shell and under caps."""
