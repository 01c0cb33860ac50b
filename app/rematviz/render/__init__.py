"""A view as HTML, as text for a terminal, as Markdown, or as one file that needs no server."""
