"""The options, and the target settings that they and the file give a function."""
