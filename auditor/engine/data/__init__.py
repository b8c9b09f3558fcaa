"""From a loader's table to the dataset that plugins see, and its splits."""
