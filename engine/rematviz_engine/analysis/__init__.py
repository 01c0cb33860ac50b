"""Control flow, block frequency, lane liveness, regions and pressure."""
