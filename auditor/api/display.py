"""What every renderer shares: colours, markers, labels and the way to write an estimate."""

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats
from auditor.api.formats import format_interval, format_number
from auditor.api.stats import Estimate, Outcome

# Okabe and Ito's colours, which people with colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#8C6D31")
# Five shapes against eight colours tell 40 series apart.
MARKERS = "●■▲◆▼"

# In order of importance.
OUTCOME_LABELS: dict[Outcome, str] = {
    "concern": "Concern",
    "failed": "Failed",
    "inconclusive": "Inconclusive",
    "clear": "Clear",
    "not_applicable": "Not applicable",
}
OUTCOME_COLOURS: dict[Outcome, str] = {
    "concern": "#C2410C",
    "failed": "#9D174D",
    "inconclusive": "#8A6D00",
    "clear": "#047857",
    "not_applicable": "#6B7280",
}


def colour_range(*maps: Floats) -> tuple[float, float]:
    """The ends of one colour scale for all: symmetric if any value is negative, else from 0."""
    high = max(float(np.nanmax(np.abs(values), initial=0)) for values in maps) or 1.0
    return -high if any((values < 0).any() for values in maps) else 0.0, high


def format_coordinate(axis: int, millimetres: float) -> str:
    """Such as "x = −12 mm"."""
    return f"{'xyz'[axis]} = {round(millimetres, 1):zg} mm".replace("-", "−")


def marked_points(known: NDArray[np.bool_], *, regular: bool = True) -> NDArray[np.bool_]:
    """Which of a line's defined points, (n,), get a marker: any that lies between two gaps, which
    would otherwise show as nothing, and with `regular` about ten more."""
    around = np.pad(known, 1)
    marked = ~(around[:-2] | around[2:])
    if regular:
        marked[:: max(1, len(known) // 10)] = True
    return marked & known


def format_estimate(estimate: Estimate) -> str:
    """Such as "0.054 (0.047 to 0.061)"."""
    return format_interval(estimate.value, estimate.low, estimate.high)


def format_in_full(estimate: Estimate) -> str:
    """Such as "0.054 (95% interval 0.047 to 0.061)", for its first mention in a finding."""
    value, low, high = map(format_number, (estimate.value, estimate.low, estimate.high))
    return f"{value} (95% interval {low} to {high})"
