"""Stored analyses. They are immutable, and each is written in one transaction."""
