"""View models: each is built once from the store, and rendered as a page, a partial or JSON."""
