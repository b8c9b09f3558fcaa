"""Saves and opens reports and predictions."""
