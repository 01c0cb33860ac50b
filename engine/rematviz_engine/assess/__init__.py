"""What a finished run amounts to: its figures, its warnings, and how it stands to a real compiler."""
