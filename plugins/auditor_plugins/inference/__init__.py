"""Intervals, bins, bases and samples that several checks share. It registers no plugin."""
