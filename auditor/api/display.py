"""One palette, one set of labels and one way to write an estimate, for every renderer."""

from auditor.api.formats import format_interval, format_number
from auditor.api.stats import Estimate, Outcome

# Okabe and Ito's colours, which people with colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#8C6D31")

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


def format_estimate(estimate: Estimate) -> str:
    """Such as "0.054 (0.047 to 0.061)"."""
    return format_interval(estimate.value, estimate.low, estimate.high)


def format_in_full(estimate: Estimate) -> str:
    """Such as "0.054 (95% interval 0.047 to 0.061)", for its first mention in a finding."""
    value, low, high = map(format_number, (estimate.value, estimate.low, estimate.high))
    return f"{value} (95% interval {low} to {high})"
