"""Fits and saves a final model, and applies it to new rows."""
