"""Compare two analyses, or many files under two sets of options."""
