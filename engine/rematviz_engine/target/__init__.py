"""Processors, occupancy, and the tables generated from LLVM."""
