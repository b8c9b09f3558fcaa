"""What is settled about a cohort and measured in its scans. The cache keeps these, as JSON."""

from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from auditor.api import FileDigest, Record

Content = Literal["binary", "labels", "intensities"]
Affine = tuple[tuple[float, ...], ...]
Tensors = dict[str, NDArray[Any]]

FEWEST_TO_COMPARE = 10
"""With fewer scans, none can be told from the rest, and their average is too like each one."""


class Anatomy(Record):
    """What is known of a channel's template, beside its voxels."""

    affine: Affine
    misfit: float
    """That of a typical scan."""
    scatter: float = 0.0
    """The standard deviation of the logarithm of the scans' misfits, judged by the better half."""
    in_place: bool
    """Whether scans are compared with it where their headers, or the first channel, put them."""
    symmetric_axes: tuple[int, ...]
    """Of front to back (1) and top to bottom (2), those along which a flip would not show."""


class Channel(Record):
    content: Content
    """Of most of its images."""
    labels: bool
    """Whether the images are taken as label maps."""
    normalise: Literal["none", "mean", "z-score"]
    anatomy: Anatomy | None = None
    """None unless the scans look alike."""


class Plan(Record):
    """All that is done to a scan. With the templates and the mask, it needs no other scan."""

    shape: tuple[int, ...]
    affine: Affine
    registration: Literal["none", "rigid", "affine"]
    channels: tuple[Channel, ...]
    reviewed: bool
    """Whether scans are checked for faults."""


class Measures(Record):
    """Of one image."""

    content: Content
    unknown: int
    """Voxels that were NaN or infinite."""
    evident: Literal["blank", "empty", "flipped", "misaligned"] | None = None
    """A fault that needs no comparison with the others' numbers. A blank image is all 0."""
    numbers: dict[str, float] = Field(default_factory=dict)
    """Those that are compared with the other scans'."""


class Examined(Record):
    """One entry of the stack."""

    code: str
    voxels: str
    """A hash of them as prepared, or nothing if they are too few to identify a scan."""
    channels: tuple[Measures, ...]
    in_template: bool


class Stack(Record):
    """What is known of a cohort's volumes without reading them."""

    shape: tuple[int, ...]
    """(images, x, y, z), and then the channels if there are several."""
    plan: Plan
    digest: FileDigest
    notes: tuple[str, ...]
    entries: tuple[Examined, ...]
    alike: tuple[tuple[int, int, bool], ...]
    """Pairs of entries that seem to show one person, and whether they are even one scan."""
