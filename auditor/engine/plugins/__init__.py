"""Finds, loads and identifies the plugins."""
