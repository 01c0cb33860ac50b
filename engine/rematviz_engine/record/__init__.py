"""What an analysis leaves behind, and how to read any step from it without parsing again."""
