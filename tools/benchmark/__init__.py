"""Speed and memory, measured beside llc-22."""
