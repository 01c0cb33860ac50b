"""From text and options to an analysis."""
