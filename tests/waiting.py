"""Waits for what another process does."""

import time


def eventually(holds, seconds=60):
    """Whether `holds()` comes true in time."""
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
