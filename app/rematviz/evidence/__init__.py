"""What the pages show, in forms that need no server: plain text, Markdown, and one HTML file."""
