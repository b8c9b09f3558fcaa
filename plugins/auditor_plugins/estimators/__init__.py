"""Ways to measure information about the environment."""
