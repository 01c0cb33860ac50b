"""Generated MIR and IR, and checks that hold the engine against a real llc on them or on files."""
