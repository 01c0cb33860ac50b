"""Cut a function down to a small test that keeps one decision. `search.py` tells how."""
