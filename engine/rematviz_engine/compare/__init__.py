"""Two results of one function: how they match, what changed, and the sentences for that."""
