"""What an analysis leaves behind, how it is stored, and how to read any step without parsing again."""
