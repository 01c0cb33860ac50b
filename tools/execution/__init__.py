"""Hold the checker against kernels that really run."""
