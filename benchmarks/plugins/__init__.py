"""Times every installed plugin, and whole audits, on inputs of two sizes."""
