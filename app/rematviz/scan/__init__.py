"""Read every kernel of a project: its files, its compilation database, or what its build left."""
