"""One file for each thing that keeps a register in its place. A policy lists those that it has.

A rule is known by being here. `rule.py` says what one consists of.
"""
