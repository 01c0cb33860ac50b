"""Analyses as jobs: what is asked, the work in a worker process, and the pool and queue around it."""
