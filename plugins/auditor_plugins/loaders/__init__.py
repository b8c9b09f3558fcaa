"""Readers of tables, scans and users' model files."""
