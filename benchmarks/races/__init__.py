"""The timed comparisons of `speed.py`. Each module has `race(folder) -> Iterator[Line]`."""
