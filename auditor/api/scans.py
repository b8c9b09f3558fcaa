"""What a loader knows of a cohort's scans beside their voxels: their regions and their faults."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ScanFault = Literal[
    "empty", "modality", "saturated", "flipped", "misaligned", "intensity", "duplicate", "repeat"
]
SCAN_FAULTS: dict[ScanFault, str] = {
    "empty": "empty",
    "modality": "of another modality, or damaged",
    "saturated": "saturated",
    "flipped": "flipped",
    "misaligned": "misaligned",
    "intensity": "far from the others in intensity",
    "duplicate": "the same as another scan",
    "repeat": "seemingly of the same person as another scan",
}
"""Each in words that can follow "is" or "are". A scan with several is given the first."""


@dataclass(frozen=True)
class Regions:
    """An atlas on the working grid `shape`.

    Region `region[i]` fills the part `share[i]` of the voxel at flat position `voxel[i]`. So a
    region that is smaller than a voxel is not lost.
    """

    names: tuple[str, ...]
    shape: tuple[int, ...]
    region: NDArray[np.int32]
    voxel: NDArray[np.int32]
    share: NDArray[np.float32]
    columns: tuple[str, ...] = ()
    """The covariates that hold each scan's `means`, flattened: a region's channels are together."""

    @property
    def sizes(self) -> NDArray[Any]:
        """(regions,), in working voxels."""
        return np.bincount(self.region, self.share, len(self.names))

    @property
    def labels(self) -> NDArray[np.int32]:
        """(x, y, z): k where `names[k - 1]` fills most of the voxel, and 0 outside them all."""
        labels, order = np.zeros(self.shape, np.int32), np.argsort(self.share, kind="stable")
        labels.flat[self.voxel[order]] = self.region[order] + 1
        return labels

    @property
    def averaging(self) -> Any:
        """A sparse matrix (regions, voxels), which turns a flattened volume into its means."""
        from scipy.sparse import csr_array

        weights, size = self.share / self.sizes[self.region], math.prod(self.shape)
        return csr_array((weights, (self.region, self.voxel)), (len(self.names), size))

    def means(self, volume: NDArray[Any]) -> NDArray[Any]:
        """(x, y, z, ...) to (regions, ...): the mean in each region."""
        flat = self.averaging @ volume.reshape(math.prod(self.shape), -1)
        return np.asarray(flat.reshape(-1, *volume.shape[3:]))


@dataclass(frozen=True)
class ScanVerdict:
    """What the checks made of one scan, or of one row's scans where there are channels."""

    fault: ScanFault | None = None
    unusable: bool = False
    """Its rows are left out of an audit. A saved model gives them no prediction."""
    oddness: float = 0.0
    """How far it lies from the others by its worst measure. From 1 upwards that is a fault."""
    shifted: bool = False
    """It differs from the cohort, but as a whole site or many others do, which is no fault."""
    overruled: bool = False
    """Whether the user, and not the checks, settled if it is used."""
    detail: str = ""
    """A few words on what shows the fault, such as "its gain"."""


@dataclass(frozen=True)
class ScanReview:
    """The checks of a cohort's scans. It names no one, so a check may be given it."""

    verdicts: tuple[ScanVerdict, ...]
    """For each entry of `RowArrays.path`, also those whose rows were left out."""
    sought: tuple[ScanFault, ...]
    """The faults that could be looked for in these scans."""
    limits: tuple[str, ...] = ()
    """Sentences on what could not be told."""
    person: NDArray[np.integer[Any]] | None = None
    """A code for each entry, where scans of one person are not all tagged as one subject."""

    def marks(self, index: NDArray[Any]) -> dict[str, NDArray[np.bool_]]:
        """For each thing that is odd about a scan, which of these entries have it."""
        own = [self.verdicts[at] for at in index]
        marks = {
            f"a scan that is {words}": [each.fault == fault for each in own]
            for fault, words in SCAN_FAULTS.items()
        }
        marks["another gain or contrast, as of a new scanner"] = [each.shifted for each in own]
        marks["a scan that you left out"] = [each.overruled and each.unusable for each in own]
        return {reason: np.array(which) for reason, which in marks.items() if any(which)}

    def unusable(self, index: NDArray[Any]) -> NDArray[np.bool_]:
        return np.array([self.verdicts[at].unusable for at in index], dtype=bool)


@dataclass(frozen=True)
class ReviewedScan:
    """A verdict with its file, for the user's eyes. It never enters a report."""

    name: str
    path: Path
    code: str
    """Stands for the scan in settings, which reports repeat. It gives away no name."""
    verdict: ScanVerdict
    twin: Path | None = None
    """The other scan, for a duplicate or a repeat."""

    @property
    def summary(self) -> str:
        """Such as "flipped; left out"."""
        verdict = self.verdict
        found = SCAN_FAULTS[verdict.fault] if verdict.fault else "no fault found"
        if verdict.detail:
            found += f" ({verdict.detail})"
        if self.twin:
            found = found.replace("another scan", self.twin.name)
        action = "left out" if verdict.unusable else "kept"
        return f"{found}; {action}{' by your choice' if verdict.overruled else ''}"
