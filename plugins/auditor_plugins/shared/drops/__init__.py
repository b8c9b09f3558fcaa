"""What counts as a drop in performance: `performance` reports it, and `attribution` explains it."""
