"""What an upload is, and how each kind becomes an analysis."""
