"""Many files under two sets of choices: which functions change, and how."""
