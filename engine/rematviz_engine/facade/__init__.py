"""All that the application may import of the engine, beside its four public names."""
