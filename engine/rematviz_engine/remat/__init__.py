"""LLVM's `PreRARematStage`: recompute a value next to its user, so that it holds no register
between.

Read in this order:

1. `policies/scored/rounds.py`, the stage of LLVM 24 from its objective to its rollback.
2. `rules/`, one file for each thing that keeps a register in its place.
3. `rematerializer.py` and `rollback.py`, which edit the code and have no opinion.
4. `events.py`, the steps that a run leaves behind.
"""
