"""Generated MIR, and campaigns that hold the engine against a real llc on it."""
