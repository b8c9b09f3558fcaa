"""File formats for the report."""
