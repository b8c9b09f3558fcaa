"""Runs jobs in worker processes or on a cluster, and keeps their results."""
