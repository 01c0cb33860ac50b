"""Changes that people can commit, each compiled with their own command before it is shown."""
