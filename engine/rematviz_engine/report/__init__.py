"""Turning a finished stage into its record: summary, verdict, findings and tables."""
