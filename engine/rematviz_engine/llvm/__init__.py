"""What we ask of a real compiler, adapting MIR for it, and reading its logs and its output."""
