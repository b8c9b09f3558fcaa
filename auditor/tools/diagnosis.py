"""What `auditor doctor` says about one thing."""

from dataclasses import dataclass
from typing import Literal

REINSTALL = "Run the installer again, or in your own environment run `pip install {}`."


@dataclass(frozen=True)
class Diagnosis:
    topic: str
    subject: str
    status: Literal["ok", "note", "problem"]
    """A problem stops something from working. A note is only worth knowing."""
    detail: str
    remedy: str = ""
